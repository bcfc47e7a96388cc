import { BlockList, isIP } from "node:net";

const familyOf = (address: string): "ipv4" | "ipv6" => (isIP(address) === 6 ? "ipv6" : "ipv4");

/** Some IP addresses, of either version. */
export class AddressRanges {
  readonly #list = new BlockList();

  /** Each is an address, or a range in CIDR notation. It throws at anything else. */
  add(...ranges: string[]): this {
    for (const [address = "", bits] of ranges.map((range) => range.split("/")))
      this.#list.addSubnet(address, Number(bits ?? (isIP(address) === 6 ? 128 : 32)), familyOf(address));
    return this;
  }

  has(address: string): boolean {
    return this.#list.check(address, familyOf(address));
  }
}

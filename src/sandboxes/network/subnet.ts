// 198.18.0.0/15 is reserved for tests, so no real host has the addresses that a sandbox is given.
import type { Network } from "./network.js";

const PREFIX = "198.18.0.";
/** Their gateway too. native/sandbox/interfaces.c knows that it is the first address. */
export const NAME_SERVER = `${PREFIX}1`;
export const MEMBERS_MAX = 200;
/** An agent can make up names without end. */
const OUTSIDE_NAMES_MAX = 16_384;

/** The sandboxes that can reach each other, and the addresses that stand for outside names among them. */
export class Subnet<Member> {
  readonly #members = new Map<string, Member>();
  readonly #memberAddresses = new Map<string, string>();
  readonly #standIns = new Map<string, string>();
  readonly #outsideNames = new Map<string, string>();

  /** What all of them may reach outside. */
  constructor(public network: Network) {}

  /** Returns its address. */
  add(member: Member, names: readonly string[]): string {
    const address = `${PREFIX}${this.#members.size + 2}`;
    this.#members.set(address, member);
    for (const name of names) this.#memberAddresses.set(name.toLowerCase(), address);
    return address;
  }

  get members(): Iterable<Member> {
    return this.#members.values();
  }

  includes(address: string): boolean {
    return address.startsWith(PREFIX);
  }

  memberAt(address: string): Member | undefined {
    return this.#members.get(address);
  }

  addressOfMember(name: string): string | undefined {
    return this.#memberAddresses.get(name);
  }

  /** Undefined once there are too many. */
  standInFor(name: string): string | undefined {
    const count = this.#standIns.size;
    if (!this.#standIns.has(name) && count < OUTSIDE_NAMES_MAX) {
      const address = `198.19.${count >> 7}.${(count & 127) + 1}`;
      this.#standIns.set(name, address);
      this.#outsideNames.set(address, name);
    }
    return this.#standIns.get(name);
  }

  /** The name that it stands for, or else the address itself. */
  hostAt(address: string): string {
    return this.#outsideNames.get(address) ?? address;
  }
}

import { BlockList, isIP } from "node:net";
import { hostname, networkInterfaces } from "node:os";
import { BadInputError } from "../../errors/bad-input.js";

const HOST_ENTRY = /^(?:\[(?<v6>[^\]]+)\]|(?<name>(?:\*\.)?[\w-]+(?:\.[\w-]+)*)\.?)(?::(?<port>\d{1,5}))?$/;

const familyOf = (address: string): "ipv4" | "ipv6" => (isIP(address) === 6 ? "ipv6" : "ipv4");

function rangeOf(...ranges: string[]): BlockList {
  const list = new BlockList();
  for (const [address = "", bits] of ranges.map((range) => range.split("/")))
    list.addSubnet(address, Number(bits ?? (isIP(address) === 6 ? 128 : 32)), familyOf(address));
  return list;
}

/** Loopback, and link-local addresses, where clouds hand out credentials. Two clouds do so elsewhere. */
const NEAR = [
  ...["0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "::/127", "fe80::/10"],
  ...["fd00:ec2::/32", "100.100.100.200"],
];

function isNear(address: string): boolean {
  const own = Object.values(networkInterfaces()).flatMap((list) => list?.map((it) => it.address) ?? []);
  return rangeOf(...NEAR, ...own).check(address, familyOf(address));
}

interface Entry {
  name?: string;
  addresses?: BlockList;
  port?: number;
}

/** Which hosts a sandbox may reach. */
export class Network {
  readonly isShared: boolean;
  readonly #isOpen: boolean;
  readonly #entries: Entry[];

  /** Throws if the text is not what `--network` takes. */
  constructor(readonly text = "none") {
    const words = text
      .toLowerCase()
      .split(/[\s,]+/)
      .filter(Boolean);
    if (words.length > 1 && (words.includes("none") || words.includes("host")))
      throw new BadInputError(`--network ${text}: none and host each stand alone.`);
    this.isShared = words[0] === "host";
    this.#isOpen = words.includes("any");
    this.#entries = words.filter((word) => !["none", "any", "host"].includes(word)).map(entryFrom);
  }

  /** Whether it is worth looking the host up. A lookup carries the name out, so a refused one gets none. */
  mayReach(host: string, port: number): boolean {
    return this.#isOpen || this.#entries.some((entry) => matches(entry, host, port));
  }

  /** A name can point anywhere, so the machine's own and link-local addresses count only if they are named. */
  mayConnect(host: string, address: string, port: number): boolean {
    if (!this.mayReach(host, port)) return false;
    const names = host === "localhost" || host === hostname().toLowerCase() ? [host, address] : [address];
    return (
      !isNear(address) || this.#entries.some((entry) => names.some((name) => matches(entry, name, port)))
    );
  }

  /** The sandbox's own loopback is not sent to the proxy, unless the host's goes by that name here. */
  get unproxied(): string[] {
    const isNamed = (host: string): boolean =>
      this.#entries.some((entry) => matches(entry, host, entry.port ?? 0));
    return ["localhost", "127.0.0.1", "::1"].filter((host) => !isNamed(host));
  }
}

function matches({ name, addresses, port }: Entry, host: string, wanted: number): boolean {
  if (port !== undefined && port !== wanted) return false;
  if (isIP(host)) return addresses?.check(host, familyOf(host)) ?? false;
  return name?.startsWith("*.") ? host.endsWith(name.slice(1)) : host === name;
}

function entryFrom(word: string): Entry {
  const { v6, name, port } = HOST_ENTRY.exec(word)?.groups ?? {};
  const host = v6 ?? name ?? word;
  const entry = { port: port === undefined ? undefined : Number(port) };
  try {
    return name && !isIP(name) ? { ...entry, name } : { ...entry, addresses: rangeOf(host) };
  } catch {
    throw new BadInputError(
      `--network takes none, any, host or hosts such as pypi.org,*.github.com,10.0.0.0/8,db:5432, and "${word}" is none of those.`,
    );
  }
}

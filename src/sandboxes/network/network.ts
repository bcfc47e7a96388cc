import { isIP } from "node:net";
import { hostname, networkInterfaces } from "node:os";
import { BadInputError } from "../../errors/bad-input.js";
import { AddressRanges } from "./address-ranges.js";

const HOST_ENTRY = /^(?:\[(?<v6>[^\]]+)\]|(?<name>(?:\*\.)?[\w-]+(?:\.[\w-]+)*)\.?)(?::(?<port>\d{1,5}))?$/;

/** Loopback, and link-local addresses, where clouds hand out credentials. Three clouds do so elsewhere. */
const NEAR = [
  ...["0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "::/127", "fe80::/10"],
  ...["fd00:ec2::/32", "100.100.100.200", "168.63.129.16"],
];
/** Private, shared and multicast addresses. */
const PRIVATE = [
  ...["10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.0.0.0/24", "192.168.0.0/16", "224.0.0.0/3"],
  ...["fc00::/7", "fec0::/10", "ff00::/8", "64:ff9b:1::/48"],
];
/** Reading them takes longer than a connection does. */
const INTERFACES_KEPT_MS = 1000;

let interfaces: { near: AddressRanges; local: AddressRanges; readAt: number } | undefined;

/** `near` is this machine or its link, and `local` is the network around it. */
function distanceOf(address: string): "near" | "local" | "public" {
  if (!interfaces || performance.now() - interfaces.readAt > INTERFACES_KEPT_MS) {
    const all = Object.values(networkInterfaces()).flatMap((list) => list ?? []);
    const [own, links] = [all.map((it) => it.address), all.flatMap((it) => it.cidr ?? [])];
    interfaces = {
      near: new AddressRanges().add(...NEAR, ...own),
      local: new AddressRanges().add(...PRIVATE, ...links),
      readAt: performance.now(),
    };
  }
  return interfaces.near.has(address) ? "near" : interfaces.local.has(address) ? "local" : "public";
}

interface Entry {
  name?: string;
  addresses?: AddressRanges;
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

  /** Without a port, on any. */
  lists(host: string, port?: number): boolean {
    return this.#entries.some((entry) => matches(entry, host, port));
  }

  /** Whether it is worth looking the host up. A lookup carries the name out, so a refused one gets none. */
  mayReach(host: string, port?: number): boolean {
    return this.#isOpen || this.lists(host, port);
  }

  /** A name can point anywhere. So a local address needs itself or the name listed, and a near one needs itself. */
  mayConnect(host: string, address: string, port?: number): boolean {
    if (!this.mayReach(host, port)) return false;
    const distance = distanceOf(address);
    const isNameEnough = distance === "local" || host === "localhost" || host === hostname().toLowerCase();
    return distance === "public" || this.lists(address, port) || (isNameEnough && this.lists(host, port));
  }

  /** The ports of this machine's loopback that are listed one by one. */
  get loopbackPorts(): number[] {
    const ports = this.#entries.flatMap((entry) => (matches(entry, "localhost") && entry.port) || []);
    return [...new Set(ports)];
  }
}

function matches({ name, addresses, port }: Entry, host: string, wanted?: number): boolean {
  if (port !== undefined && wanted !== undefined && port !== wanted) return false;
  if (host === "localhost" && addresses) return addresses.has("127.0.0.1") || addresses.has("::1");
  if (isIP(host)) return addresses?.has(host) ?? false;
  return name?.startsWith("*.") ? host.endsWith(name.slice(1)) : host === name;
}

function entryFrom(word: string): Entry {
  const { v6, name, port } = HOST_ENTRY.exec(word)?.groups ?? {};
  const host = v6 ?? name ?? word;
  const entry = { port: port === undefined ? undefined : Number(port) };
  try {
    if (entry.port === 0 || (entry.port ?? 0) > 65_535) throw new Error("it is no port");
    return name && !isIP(name) ? { ...entry, name } : { ...entry, addresses: new AddressRanges().add(host) };
  } catch {
    throw new BadInputError(
      `--network takes none, any, host or hosts such as pypi.org,*.github.com,10.0.0.0/8,db:5432, and "${word}" is none of those.`,
    );
  }
}

// 198.18.0.0/15 is reserved for tests, so no real host has the addresses that a sandbox is given.
import type { Network } from "./network.js";

const PREFIX = "198.18.0.";
/** Their gateway too. native/sandbox/interfaces.c knows that it is the first address. */
export const NAME_SERVER = `${PREFIX}1`;
export const MEMBERS_MAX = 200;
/** An agent can make up names without end. */
const OUTSIDE_NAMES_MAX = 16_384;

/** A sandbox's place among others. */
export interface Membership {
  hostname: string;
  /** What the others call it. */
  names: readonly string[];
  /** Two see each other if they have one of these in common. */
  networks: readonly string[];
  /** It reaches nothing outside. */
  isInternal: boolean;
  /** The address of each further name in its /etc/hosts. */
  extraHosts?: Readonly<Record<string, string>>;
}

/** The sandboxes that can reach each other, and the addresses that stand for outside names among them. */
export class Subnet<Member extends { address: string; membership?: Membership }> {
  readonly #members = new Map<string, Member>();
  readonly #standIns = new Map<string, string>();
  readonly #outsideNames = new Map<string, string>();

  /** What all of them may reach outside. */
  constructor(public network: Network) {}

  /** Returns its address. */
  add(member: Member): string {
    const address = `${PREFIX}${this.#members.size + 2}`;
    this.#members.set(address, member);
    return address;
  }

  get members(): Iterable<Member> {
    return this.#members.values();
  }

  includes(address: string): boolean {
    return address.startsWith(PREFIX);
  }

  /** The one with that name or address, if `from` can see it. */
  find(host: string, from: Member): Member | undefined {
    for (const member of this.#members.values()) {
      const { names = [], networks = [] } = member.membership ?? {};
      const isSeen = member === from || networks.some((it) => from.membership?.networks.includes(it));
      if (isSeen && (member.address === host || names.some((it) => it.toLowerCase() === host))) return member;
    }
    return undefined;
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

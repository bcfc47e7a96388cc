import type { Duplex } from "node:stream";
import type { HostResult } from "../../recipe/sandbox-settings.js";
import { pause } from "../../scope/deadline.js";
import type { SandboxStream, StreamChannel, StreamListener } from "../stream/channels.js";
import { type Answer, readQuestion, writeAnswer } from "./dns.js";
import { addressesOf, CONNECT_MS_MAX, dial, RefusedHost } from "./egress.js";
import { GATEWAY_PORT, GatewayRoutes } from "./gateway-routes.js";
import { HostLog } from "./host-log.js";
import { isProxied } from "./machine-proxy.js";
import { Network } from "./network.js";
import { datagramFor, type Endpoint, type Packet, readPacket, refusalOf } from "./packets.js";
import { reset, splice } from "./splice.js";
import { type Membership, Subnet } from "./subnet.js";

/** What this machine's `localhost` is called in a sandbox. */
const THIS_MACHINE = "host.reins.internal";
/** Further ones wait, since a program sends again what gets no answer. They leave the stream room for the stages. */
const CONNECTIONS_MAX = 512;
const LOOKUPS_MAX = 64;
const KNOCK_EVERY_MS = 20;
const NONE = new Network();

export interface RelayOptions {
  network: Network;
  /** For sandboxes that keep one record of hosts. */
  hosts?: HostLog;
  /** For sandboxes that reach each other. Its network then counts. */
  subnet?: Subnet<Relay>;
  membership?: Membership;
  refusedToCheck?: readonly string[];
}

const codeOf = (error: unknown): string | undefined => (error as NodeJS.ErrnoException).code;

/** A sandbox's only way out. It answers for every name, and decides on every connection. */
export class Relay implements StreamListener {
  /** Under this name, hosts are recorded. */
  stage = "setup";
  readonly hosts: HostLog;
  /** Of the sandbox's eth0. */
  readonly address: string;
  /** Once the sandbox has started. */
  stream: SandboxStream | undefined;
  readonly subnet: Subnet<Relay>;
  readonly membership: Membership | undefined;
  /** Until then, a connection from its subnet to a closed port waits. */
  holdsConnectionsUntil = 0;
  /** Whether it has had a connection with another of its subnet, or another has tried for one. */
  hasMetMembers = false;
  readonly #refusedToCheck: readonly string[];
  readonly #gateway = new GatewayRoutes();
  /** The packets that are being answered, or whose connections are open. */
  readonly #pending = { connection: new Set<string>(), question: new Set<string>() };
  /** Each connection to the outside, and whether a network allows it. */
  readonly #outside = new Map<Duplex, (network: Network) => boolean>();
  #channelCount = 0;
  #isClosed = false;

  constructor({
    network,
    hosts = new HostLog(),
    subnet = new Subnet(network),
    membership,
    refusedToCheck = [],
  }: RelayOptions) {
    this.hosts = hosts;
    this.subnet = subnet;
    this.address = subnet.add(this);
    this.membership = membership;
    this.#refusedToCheck = refusedToCheck;
  }

  get network(): Network {
    return this.membership?.isInternal ? NONE : this.subnet.network;
  }

  /** It holds for the whole subnet, and for the connections that are open. */
  set network(network: Network) {
    if (network.text === this.subnet.network.text) return;
    this.subnet.network = network;
    for (const member of this.subnet.members)
      for (const [connection, isAllowed] of member.#outside) if (!isAllowed(network)) reset(connection);
  }

  /** Opens the way to a URL of the gateway and all below it, and returns what it is called inside. */
  admit(url: string): string {
    return this.#gateway.admit(url);
  }

  onClient(client: StreamChannel, port: number): void {
    if (port === GATEWAY_PORT) this.#gateway.serve(client);
    else
      this.#dial("localhost", port).then(
        (far) => splice(client, far),
        () => reset(client),
      );
  }

  onPacket(bytes: Buffer): void {
    const packet = readPacket(bytes);
    if (!packet) return;
    const [pending, isQuestion] = [this.#pending[packet.kind], packet.kind === "question"];
    const key = packet.key + (isQuestion ? packet.body.toString("hex") : "");
    if (pending.has(key) || pending.size >= (isQuestion ? LOOKUPS_MAX : CONNECTIONS_MAX)) return;
    pending.add(key);
    void (isQuestion ? this.#answer(packet) : this.#connect(packet)).finally(() => pending.delete(key));
  }

  close(): void {
    this.#isClosed = true;
    for (const connection of this.#outside.keys()) connection.destroy();
  }

  async #answer(packet: Packet): Promise<void> {
    const question = readQuestion(packet.body);
    if (!question) return;
    const { name, wantsAddress } = question;
    const answer = name === undefined ? "unknown" : await this.#lookUp(name, wantsAddress);
    const given = wantsAddress || typeof answer === "string" ? answer : "empty";
    this.stream?.deliver(datagramFor(packet, writeAnswer(question, given)));
  }

  async #lookUp(name: string, wantsAddress: boolean): Promise<Answer> {
    const own = /(^|\.)localhost$/.test(name) ? "127.0.0.1" : this.subnet.find(name, this)?.address;
    if (own) return { address: own };
    const [host, { stage }] = [name === THIS_MACHINE ? "localhost" : name, this];
    if (!wantsAddress) return this.network.mayReach(host) && !host.endsWith(".arpa") ? "empty" : "unknown";
    try {
      await addressesOf(this.#networkFor(host), host);
    } catch (error) {
      this.#note(stage, host, error);
      return error instanceof RefusedHost || codeOf(error) === "ENOTFOUND" ? "unknown" : "failed";
    }
    const address = this.subnet.standInFor(host);
    return address ? { address } : "failed";
  }

  /** The program's `connect` returns only once the far end has answered, so it fails or succeeds as that did. */
  async #connect(packet: Packet): Promise<void> {
    const { from, to } = packet;
    const member = this.subnet.find(to.address, this);
    let far: Duplex;
    try {
      if (member) far = await this.#visit(member, to);
      else if (this.subnet.includes(to.address)) throw new Error("nobody has that address");
      else far = await this.#dial(this.subnet.hostAt(to.address), to.port);
    } catch (error) {
      const isClosedPort = member !== undefined || codeOf(error) === "ECONNREFUSED";
      const what = error instanceof RefusedHost ? "network" : isClosedPort ? "port" : "host";
      return this.stream?.deliver(refusalOf(packet, what));
    }
    await this.#enter(to, from).then(
      (near) => splice(near, far),
      () => reset(far),
    );
  }

  async #visit(member: Relay, to: Endpoint): Promise<StreamChannel> {
    member.hasMetMembers = true;
    for (;;) {
      try {
        const channel = await member.#enter({ address: this.address, port: 0 }, to);
        this.hasMetMembers = true;
        return channel;
      } catch (error) {
        if (this.#isClosed || performance.now() >= member.holdsConnectionsUntil) throw error;
      }
      await pause(KNOCK_EVERY_MS);
    }
  }

  #networkFor(host: string, port?: number): Network {
    const isRefused = this.#refusedToCheck.some((name) => name === host || name === `${host}:${port}`);
    return this.stage === "check" && isRefused ? NONE : this.network;
  }

  async #dial(host: string, port: number): Promise<Duplex> {
    const [{ stage }, network] = [this, this.#networkFor(host, port)];
    const onLateFailure = (): void => this.hosts.add(stage, "unreached", host, port);
    const connection = await dial(network, host, port, onLateFailure).catch((error: unknown) => {
      this.#note(stage, host, error, port);
      throw error;
    });
    this.hosts.add(stage, "reached", host);
    const { remoteAddress } = connection as { remoteAddress?: string };
    const isAllowed = (now: Network): boolean =>
      isProxied(host) || !remoteAddress
        ? now.mayReach(host, port)
        : now.mayConnect(host, remoteAddress, port);
    this.#outside.set(connection, isAllowed);
    connection.once("close", () => this.#outside.delete(connection));
    if (this.#isClosed || !isAllowed(this.network)) connection.destroy();
    return connection;
  }

  /** Connects to a port in the sandbox, in the name of `from`. */
  async #enter(from: Endpoint, to: Endpoint): Promise<StreamChannel> {
    if (!this.stream || this.#channelCount >= CONNECTIONS_MAX) throw new Error("it takes no connection now");
    const channel = this.stream.open("connect", `${from.address} ${from.port} ${to.address} ${to.port}`);
    const timer = setTimeout(reset, CONNECT_MS_MAX, channel).unref();
    this.#channelCount++;
    return new Promise<StreamChannel>((resolve, reject) => {
      channel.once("connect", () => resolve(channel));
      channel.once("gone", () => {
        this.#channelCount--;
        reject(new Error("nothing listens there"));
      });
    }).finally(() => clearTimeout(timer));
  }

  #note(stage: string, host: string, error: unknown, port?: number): void {
    const result: HostResult = error instanceof RefusedHost ? "refused" : "unreached";
    this.hosts.add(stage, result, host, port);
  }
}

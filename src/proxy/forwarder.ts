// A controller's end of the proxy. Its runs' agents call it, so that their calls can wait for a gateway that is away.
import { hash } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { pipeline } from "node:stream/promises";
import { Agent } from "undici";
import type { GatewayWatch } from "../client/gateway-watch.js";
import { withoutTrailingSlash } from "../client/urls.js";
import type { ForwardedCalls } from "../controller/remote/queue.js";
import { jsonAnswer } from "../http/answers.js";
import { BODY_BYTES_MAX, readBytes } from "../http/body.js";
import { disconnection } from "../http/disconnection.js";
import { HttpError } from "../http/errors.js";
import { SERVER_SETTINGS } from "../http/server.js";
import { pause } from "../scope/deadline.js";
import type { UpstreamResponse } from "./upstream.js";
import { isReinsFault } from "./wait.js";

const OWN_ROUTES = /^\/(?:proxy\/rollout|api\/rollouts)\/([\w-]+)(?:\/|$)/;
const HOP_HEADERS = ["host", "connection", "keep-alive", "transfer-encoding", "expect", "upgrade"];
/** What a proxy in front of the gateway answers in its place. */
const STAND_IN_STATUSES = [502, 503, 504];
/** Of one request, while the gateway answers others. */
const FAILURES_MAX = 5;
const RETRY_MS = 100;
const PATIENCE_LOOK_MS = 1000;

const withoutHopHeaders = (headers: IncomingMessage["headers"]): IncomingMessage["headers"] =>
  Object.fromEntries(Object.entries(headers).filter(([name]) => !HOP_HEADERS.includes(name)));

/** What has become of one rollout's requests. */
class Requests implements ForwardedCalls {
  /** Digests of those that got no whole answer, and have not been sent again with success. */
  readonly lost = new Set<string>();
  hasResent = false;
  bytes = 0;
  #inFlight = 0;
  #heldMs = 0;
  #delayedMs = 0;

  constructor(
    private readonly watch: GatewayWatch,
    readonly patienceMs: number,
    readonly close: () => void,
  ) {}

  get heldMs(): number {
    this.count(0);
    return this.#heldMs;
  }

  get isWaiting(): boolean {
    return this.#inFlight > 0 && this.watch.delayMs > 0;
  }

  get trouble(): ForwardedCalls["trouble"] {
    return this.lost.size > 0 || this.isWaiting ? "lost" : this.hasResent ? "resent" : undefined;
  }

  count(inFlight: number): void {
    const { delayedMs } = this.watch;
    if (this.#inFlight > 0) this.#heldMs += Math.max(0, delayedMs - this.#delayedMs);
    this.#delayedMs = delayedMs;
    this.#inFlight += inFlight;
  }
}

export class Forwarder {
  readonly #rollouts = new Map<string, Requests>();
  readonly #dispatcher = new Agent({ headersTimeout: 0, bodyTimeout: 0 });
  readonly #server = createServer(SERVER_SETTINGS, (incoming, outgoing) => {
    this.#serve(incoming, outgoing).catch((error: unknown) => {
      if (error instanceof HttpError) void jsonAnswer({ detail: error.detail }, error.status).send(outgoing);
      else outgoing.destroy();
    });
  });

  constructor(
    private readonly gatewayUrl: string,
    private readonly watch: GatewayWatch,
  ) {}

  /** Resolves to the address that agents are given in place of the gateway's. */
  async listen(): Promise<string> {
    await once(
      this.#server.listen({ host: "127.0.0.1", port: 0, backlog: SERVER_SETTINGS.backlog }),
      "listening",
    );
    return `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
  }

  /** Passes on that rollout's own routes, until it is closed. */
  open(rolloutId: string, patienceMs: number): ForwardedCalls {
    const requests = new Requests(this.watch, patienceMs, () => this.#rollouts.delete(rolloutId));
    this.#rollouts.set(rolloutId, requests);
    return requests;
  }

  stop(): Promise<void> {
    this.#server.close().closeAllConnections();
    return this.#dispatcher.destroy();
  }

  async #serve(incoming: IncomingMessage, outgoing: ServerResponse): Promise<void> {
    const { pathname, search } = new URL(incoming.url ?? "", "http://forwarder");
    const requests = this.#rollouts.get(OWN_ROUTES.exec(pathname)?.[1] ?? "");
    if (!requests) throw new HttpError(404, "This address has only the routes of the rollouts that run here");
    const { signal } = disconnection(incoming);
    const startedAt = performance.now();
    const delayedBeforeMs = this.watch.delayedMs - this.watch.delayMs;
    const delayedMs = (): number => this.watch.delayedMs - delayedBeforeMs;
    const exchange = { hasFailed: false, body: Buffer.alloc(0) as Buffer, bytes: 0 };
    const digest = (): string => hash("sha1", exchange.body);
    const impatience = new AbortController();
    const timer = setInterval(
      () => delayedMs() > requests.patienceMs && impatience.abort(),
      PATIENCE_LOOK_MS,
    );
    const leave = (): void => impatience.abort();
    signal.addEventListener("abort", leave);
    requests.count(1);
    try {
      exchange.body = await readBytes(incoming, (bytes) => {
        requests.bytes += bytes - exchange.bytes;
        exchange.bytes = bytes;
        if (requests.bytes > BODY_BYTES_MAX)
          throw new HttpError(413, `A rollout's requests may hold at most ${BODY_BYTES_MAX} bytes at once`);
      });
      const url = new URL(withoutTrailingSlash(this.gatewayUrl) + pathname + search);
      const answer = await this.#send(url, incoming, exchange, impatience.signal);
      requests.hasResent ||= exchange.hasFailed;
      exchange.hasFailed = false;
      answer.body.once("error", () => {
        exchange.hasFailed = !signal.aborted;
      });
      outgoing.writeHead(answer.statusCode, withoutHopHeaders(answer.headers));
      await pipeline(answer.body, outgoing);
      if (requests.lost.size > 0 && answer.statusCode < 300) requests.lost.delete(digest());
    } catch (error) {
      if (error instanceof HttpError) throw error;
      const now = performance.now();
      const wasKeptWaiting =
        this.watch.lastAwayAt(startedAt, now) !== undefined || isReinsFault(delayedMs(), now - startedAt);
      if (exchange.hasFailed || wasKeptWaiting) requests.lost.add(digest());
      throw outgoing.headersSent ? error : new HttpError(503, "The gateway cannot be reached");
    } finally {
      clearInterval(timer);
      signal.removeEventListener("abort", leave);
      requests.bytes -= exchange.bytes;
      requests.count(-1);
    }
  }

  /** Sends a request again and again for as long as the gateway is away. */
  async #send(
    { origin, pathname, search }: URL,
    { method = "GET", headers }: IncomingMessage,
    exchange: { body: Buffer; hasFailed: boolean },
    signal: AbortSignal,
  ): Promise<UpstreamResponse> {
    const request = { origin, path: pathname + search, method, headers: withoutHopHeaders(headers), signal };
    for (let failures = 1; failures <= FAILURES_MAX; failures++) {
      const answer = await this.#dispatcher
        .request({ ...request, body: exchange.body })
        .catch(() => undefined);
      signal.throwIfAborted();
      if (answer && (!STAND_IN_STATUSES.includes(answer.statusCode) || (await this.watch.probe())))
        return answer;
      void answer?.body.dump().catch(() => {});
      exchange.hasFailed = true;
      await pause(RETRY_MS * failures, signal);
      while (!signal.aborted && !(await this.watch.probe())) failures = 0;
    }
    throw new Error("The gateway answers others, but not this request");
  }
}

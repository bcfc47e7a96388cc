import { hash } from "node:crypto";
import type { IncomingMessage, ServerResponse } from "node:http";
import { pipeline } from "node:stream/promises";
import type { Dispatcher } from "undici";
import type { GatewayWatch } from "../client/gateway-watch.js";
import { BODY_BYTES_MAX, readBytes } from "../http/body.js";
import { disconnection } from "../http/disconnection.js";
import { HttpError } from "../http/errors.js";
import { isLeftUnread } from "../http/receipt.js";
import { pause } from "../scope/deadline.js";
import type { ForwardedRequests } from "./forwarded-requests.js";
import { HELD_HEADER } from "./reply.js";
import { isEventStream } from "./upstream.js";
import { isReinsFault } from "./wait.js";

const HOP_HEADERS = ["host", "connection", "keep-alive", "transfer-encoding", "expect", "upgrade"];
/** What a proxy in front of the gateway answers in its place. */
const STAND_IN_STATUSES = [502, 503, 504];
/** Of one request, while the gateway answers others. */
const FAILURES_MAX = 5;
const RETRY_MS = 100;
const PATIENCE_LOOK_MS = 1000;

const withoutHopHeaders = (headers: IncomingMessage["headers"]): IncomingMessage["headers"] =>
  Object.fromEntries(Object.entries(headers).filter(([name]) => !HOP_HEADERS.includes(name)));

/** One request on its way from an agent to the gateway, and the answer on its way back. */
export class ForwardedRequest {
  readonly #startedAt: number;
  readonly #delayedBeforeMs: number;
  #body: Buffer = Buffer.alloc(0);
  #bytes = 0;
  /** By the gateway, which says so in its answer. */
  #heldMs = 0;
  /** Its latest try was broken off, and not by the agent. */
  #hasFailed = false;

  constructor(
    private readonly dispatcher: Dispatcher,
    private readonly watch: GatewayWatch,
    private readonly requests: ForwardedRequests,
    private readonly incoming: IncomingMessage,
    private readonly outgoing: ServerResponse,
  ) {
    this.#startedAt = performance.now() - watch.delayMs;
    this.#delayedBeforeMs = watch.delayedMs - watch.delayMs;
  }

  async run(url: URL): Promise<void> {
    const { requests, incoming, outgoing } = this;
    const { signal } = disconnection(incoming);
    const givenUp = new AbortController();
    const giveUp = (): void => givenUp.abort();
    const timer = setInterval(() => this.#delayedMs > requests.patienceMs && giveUp(), PATIENCE_LOOK_MS);
    signal.addEventListener("abort", giveUp);
    requests.count(1);
    try {
      this.#body = await readBytes(incoming, (bytes) => this.#holdBytes(bytes));
      await this.#relay(await this.#send(url, givenUp.signal), signal);
    } catch (error) {
      if (error instanceof HttpError) throw error;
      const metOutage = this.watch.lastAwayAt(this.#startedAt, performance.now()) !== undefined;
      if (this.#hasFailed || metOutage || this.#wasKeptWaiting) requests.lost.add(this.#digest);
      throw outgoing.headersSent ? error : new HttpError(503, "The gateway cannot be reached");
    } finally {
      clearInterval(timer);
      signal.removeEventListener("abort", giveUp);
      requests.bytes -= this.#bytes;
      requests.count(-1);
    }
  }

  get #delayedMs(): number {
    return this.watch.delayedMs - this.#delayedBeforeMs;
  }

  get #wasKeptWaiting(): boolean {
    return isReinsFault(this.#delayedMs + this.#heldMs, performance.now() - this.#startedAt);
  }

  get #digest(): string {
    return hash("sha1", this.#body);
  }

  #holdBytes(bytes: number): void {
    this.requests.bytes += bytes - this.#bytes;
    this.#bytes = bytes;
    if (this.requests.bytes > BODY_BYTES_MAX)
      throw new HttpError(413, `A rollout's requests may hold at most ${BODY_BYTES_MAX} bytes at once`);
  }

  /** Sends it again and again for as long as the gateway is away. */
  async #send({ origin, pathname, search }: URL, signal: AbortSignal): Promise<Dispatcher.ResponseData> {
    const { method = "GET", headers } = this.incoming;
    const request = {
      origin,
      path: pathname + search,
      method,
      headers: withoutHopHeaders(headers),
      body: this.#body,
      signal,
    };
    for (let failures = 1; failures <= FAILURES_MAX; failures++) {
      const answer = await this.dispatcher.request(request).catch(() => undefined);
      signal.throwIfAborted();
      if (answer && (!STAND_IN_STATUSES.includes(answer.statusCode) || (await this.watch.probe())))
        return answer;
      void answer?.body.dump().catch(() => {});
      this.#hasFailed = true;
      await pause(RETRY_MS * failures, signal);
      while (!signal.aborted && !(await this.watch.probe())) failures = 0;
    }
    throw new Error("The gateway answers others, but not this request");
  }

  async #relay(
    { statusCode, headers, body }: Dispatcher.ResponseData,
    agentGone: AbortSignal,
  ): Promise<void> {
    const { requests, outgoing } = this;
    requests.hasResent ||= this.#hasFailed;
    this.#hasFailed = false;
    this.#heldMs = Number(headers[HELD_HEADER] ?? 0);
    body.once("error", () => {
      this.#hasFailed = !agentGone.aborted;
    });
    const isUnread = this.#wasKeptWaiting ? isLeftUnread(outgoing, isEventStream(headers)) : undefined;
    outgoing.writeHead(statusCode, withoutHopHeaders(headers));
    await pipeline(body, outgoing);
    if (requests.lost.size > 0 && statusCode < 300) requests.lost.delete(this.#digest);
    void isUnread?.then((isSo) => isSo && requests.lost.add(this.#digest));
  }
}

import { hash } from "node:crypto";
import type { IncomingMessage, ServerResponse } from "node:http";
import { pipeline } from "node:stream/promises";
import type { Dispatcher } from "undici";
import { type GatewayWatch, OUTAGE_MS_MIN } from "../client/gateway-watch.js";
import { BODY_BYTES_MAX, readBytes } from "../http/body.js";
import { disconnection } from "../http/disconnection.js";
import { HttpError } from "../http/errors.js";
import { isLeftUnread, watchForReset } from "../http/receipt.js";
import { pause } from "../scope/deadline.js";
import type { ForwardedRequests } from "./forwarded-requests.js";
import { HELD_HEADER } from "./reply.js";
import { isEventStream } from "./upstream.js";
import { CALL_HEADER, isReinsFault } from "./wait.js";

const HOP_HEADERS = ["host", "connection", "keep-alive", "transfer-encoding", "expect", "upgrade"];
/** What a proxy in front of the gateway answers in its place. */
const STAND_IN_STATUSES = [502, 503, 504];
/** Of one request, while the gateway answers others. */
const FAILURES_MAX = 5;
const RETRY_MS = 100;
const PATIENCE_LOOK_MS = 1000;
const NO_BODY = Buffer.alloc(0);

const withoutHopHeaders = (headers: IncomingMessage["headers"]): IncomingMessage["headers"] =>
  Object.fromEntries(Object.entries(headers).filter(([name]) => !HOP_HEADERS.includes(name)));

/** One request on its way from an agent to the gateway, and the answer on its way back. */
export class ForwardedRequest {
  readonly #number: number;
  readonly #agentGone: AbortSignal;
  readonly #startedAt: number;
  readonly #delayedBeforeMs: number;
  /** Since when the agent has waited for its answer to begin. Absent while it is still sending, and once it has. */
  #waitsSince: number | undefined;
  #body: Buffer = NO_BODY;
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
    this.#number = ++requests.count;
    this.#agentGone = disconnection(incoming).signal;
    this.#startedAt = performance.now() - watch.delayMs;
    this.#delayedBeforeMs = watch.delayedMs - watch.delayMs;
  }

  async run(url: URL): Promise<void> {
    const { requests, incoming, outgoing } = this;
    const queuedMs = performance.now() - this.#startedAt;
    const cut = new AbortController();
    const timer = setInterval(() => this.#delayedMs > requests.patienceMs && cut.abort(), PATIENCE_LOOK_MS);
    let isUnjudged: Promise<boolean> | undefined;
    const giveUp = (): void => {
      isUnjudged = this.#giveUp().finally(() => cut.abort());
    };
    this.#agentGone.addEventListener("abort", giveUp);
    try {
      this.#body = await readBytes(incoming, (bytes) => this.#holdBytes(bytes));
      this.#waitsSince = performance.now() - queuedMs;
      await this.#relay(await this.#send(url, cut.signal));
    } catch (error) {
      if (error instanceof HttpError) throw error;
      if (this.#metTrouble || (await isUnjudged)) requests.lost.add(this.#digest);
      throw outgoing.headersSent ? error : new HttpError(503, "The gateway cannot be reached");
    } finally {
      clearInterval(timer);
      this.#agentGone.removeEventListener("abort", giveUp);
      requests.bytes -= this.#bytes;
    }
  }

  /**
   * Only the gateway knows whether the model had the call all that while, and a connection that is merely closed
   * does not say whether the gateway has noticed. Resolves to whether a long wait is left unexplained.
   */
  async #giveUp(): Promise<boolean> {
    const waitMs = performance.now() - (this.#waitsSince ?? Number.POSITIVE_INFINITY);
    if (waitMs <= OUTAGE_MS_MIN || this.#metTrouble) return false;
    const isJudged = await this.requests.route.giveUp(this.#number, waitMs).catch(() => false);
    // An answer that has come meanwhile says how long it was held.
    return !isJudged && this.#waitsSince !== undefined;
  }

  get #metTrouble(): boolean {
    const metOutage = this.watch.lastAwayAt(this.#startedAt, performance.now()) !== undefined;
    return this.#hasFailed || metOutage || this.#wasKeptWaiting;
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
      headers: { ...withoutHopHeaders(headers), [CALL_HEADER]: String(this.#number) },
      body: this.#body,
      signal,
    };
    for (let failures = 1; failures <= FAILURES_MAX; failures++) {
      const answer = await this.dispatcher.request(request).catch(() => undefined);
      signal.throwIfAborted();
      if (answer && (!STAND_IN_STATUSES.includes(answer.statusCode) || (await this.watch.probe())))
        return answer;
      void answer?.body.dump().catch(() => {});
      this.#agentGone.throwIfAborted();
      this.#hasFailed = true;
      await pause(RETRY_MS * failures, signal);
      while (!signal.aborted && !(await this.watch.probe())) failures = 0;
    }
    throw new Error("The gateway answers others, but not this request");
  }

  async #relay({ statusCode, headers, body }: Dispatcher.ResponseData): Promise<void> {
    const { requests, outgoing } = this;
    requests.hasResent ||= this.#hasFailed;
    this.#hasFailed = false;
    this.#waitsSince = undefined;
    this.#heldMs = Number(headers[HELD_HEADER] ?? 0);
    body.once("error", () => {
      this.#hasFailed = !this.#agentGone.aborted;
    });
    const isUnread = this.#wasKeptWaiting ? isLeftUnread(outgoing, isEventStream(headers)) : undefined;
    outgoing.writeHead(statusCode, withoutHopHeaders(headers));
    await pipeline(body, outgoing);
    if (requests.lost.size > 0 && statusCode < 300) requests.lost.delete(this.#digest);
    if (!isUnread) this.#watchForReset();
    else if (await isUnread) requests.lost.add(this.#digest);
  }

  /** The connection keeps this object, so the body is dropped. With no digest, no later request makes the loss good. */
  #watchForReset(): void {
    this.#body = NO_BODY;
    watchForReset(this.incoming.socket, () => this.#wasKeptWaiting && this.requests.lost.add(""));
  }
}

import type { IncomingMessage, ServerResponse } from "node:http";
import type { Logger } from "pino";
import type { Dispatcher } from "undici";
import { readBytes } from "../http/body.js";
import type { RawJson } from "../json/raw-json.js";
import type { Model } from "../rollout/model.js";
import { StoreError } from "../store/database.js";
import type { Store } from "../store/store.js";
import type { Dialect } from "./dialects/dialect.js";
import { type Gate, PausedError } from "./gate.js";
import { errorResponse, hasError, parseOrUndefined, recordOf } from "./record.js";
import { relay } from "./relay.js";
import { Reply } from "./reply.js";
import type { PreparedRequest } from "./request.js";
import type { ProxySettings } from "./settings.js";
import {
  BACKOFF_DEFAULT,
  backoffMs,
  isRetryable,
  pickHeaders,
  retryAfterMs,
  TRIES_MAX,
  type UpstreamResponse,
  upstreamTarget,
} from "./upstream.js";

const KEEP_ALIVE_MS_DEFAULT = 30_000;
/** By the convention of nginx: the caller went away before the answer. */
const CANCELLED = 499;
const REQUEST_HEADERS = ["anthropic-version", "anthropic-beta", "openai-beta"];
const RESPONSE_HEADERS = ["content-type", "content-encoding", "retry-after", "x-request-id", "request-id"];

export interface AgentRequest {
  rolloutId: string;
  attemptId: string;
  dialect: Dialect;
  prepared: PreparedRequest;
  incoming: IncomingMessage;
  outgoing: ServerResponse;
}

export interface CallContext {
  store: Store;
  settings: ProxySettings;
  gate: Gate;
  dispatcher: Dispatcher;
  log: Logger;
  isBudgetSpent(): boolean;
}

/** How a call ended: what goes on record, and what the agent is then told. */
interface Ending {
  status: number;
  response: RawJson;
  tell(): void;
  /** Part of the answer has gone to the agent, so it cannot be tried again. */
  isFinal?: boolean;
}

/** One model call, from the agent's request to its record. */
export class Call {
  readonly #reply: Reply;
  readonly #prepared: PreparedRequest;
  readonly #startedAt = performance.now();
  #retries = 0;
  /** An agent that gives up while the proxy holds its call back was failed by the model, not by itself. */
  #statusIfCancelled = 429;

  constructor(
    private readonly context: CallContext,
    private readonly request: AgentRequest,
    private readonly server: Model,
    private readonly signal: AbortSignal,
  ) {
    this.#reply = new Reply(request.outgoing);
    this.#prepared = request.prepared;
  }

  async run(): Promise<void> {
    const keepAliveMs = this.context.settings.keepAliveMs ?? KEEP_ALIVE_MS_DEFAULT;
    const pinger = this.#prepared.isRestreamed
      ? setInterval(() => this.#reply.keepAlive(), keepAliveMs)
      : undefined;
    try {
      // The record is made inside the gate, so that a drained proxy has recorded everything.
      await this.context.gate.pass(this.signal, async () => this.#conclude(await this.#exchange()));
    } catch (error) {
      if (error instanceof PausedError) this.#turnAway(error);
      else if (error === this.signal.reason) await this.#conclude(this.#cancelled());
      else this.#giveUp(error);
    } finally {
      clearInterval(pinger);
    }
  }

  async #exchange(): Promise<Ending> {
    const { gate, settings, log } = this.context;
    for (let delayMs = 0; ; this.#retries++) {
      await gate.clearance(this.server.endpoint, delayMs, this.signal);
      if (this.context.isBudgetSpent()) return this.#refusal(402, "The run's token budget is spent");
      this.#statusIfCancelled = CANCELLED;
      const ending = await this.#try();
      if (ending.isFinal || !isRetryable(ending.status) || this.#retries + 1 === TRIES_MAX) return ending;
      this.#statusIfCancelled = ending.status;
      delayMs = backoffMs(settings.backoff ?? BACKOFF_DEFAULT, this.#retries);
      log.warn({ rollout_id: this.request.rolloutId, status: ending.status }, "Trying a model call again");
    }
  }

  async #try(): Promise<Ending> {
    try {
      const response = await this.#send();
      const isStream = String(response.headers["content-type"]).startsWith("text/event-stream");
      if (isStream && response.statusCode < 300) return { ...(await this.#relay(response)), isFinal: true };
      return await this.#readWhole(response);
    } catch (error) {
      if (this.signal.aborted) return this.#cancelled();
      const { code = "", message } = error as NodeJS.ErrnoException;
      if (/TIME_?D?OUT/.test(code)) return this.#refusal(504, "Upstream model server timed out");
      return this.#refusal(502, `Upstream model server request failed: ${message || code}`);
    }
  }

  #send(): Promise<UpstreamResponse> {
    const { dialect, incoming } = this.request;
    const { modelKey } = this.context.settings;
    const { origin, path } = upstreamTarget(this.server.endpoint, dialect.path, incoming.url);
    return this.context.dispatcher.request({
      origin,
      path,
      method: "POST",
      headers: {
        "content-type": "application/json",
        ...pickHeaders(incoming.headers, REQUEST_HEADERS),
        ...(modelKey && { authorization: `Bearer ${modelKey}` }),
        ...(modelKey && dialect.vendor === "anthropic" && { "x-api-key": modelKey }),
      },
      body: this.#prepared.body,
      signal: this.signal,
    });
  }

  async #readWhole({ statusCode: status, headers, body }: UpstreamResponse): Promise<Ending> {
    const { modelKey } = this.context.settings;
    let bytes = await readBytes(body).finally(() => body.destroy());
    if (status >= 400) {
      this.context.gate.holdBack(this.server.endpoint, isRetryable(status) ? retryAfterMs(headers) : 0);
      // A server that refuses a key may quote it.
      if (modelKey && bytes.includes(modelKey))
        bytes = Buffer.from(String(bytes).replaceAll(modelKey, "[key]"));
    }
    const text = bytes.toString();
    const parsed = parseOrUndefined(text);
    const chunks =
      this.#prepared.isRestreamed && status < 300 && parsed?.get("choices")
        ? this.request.dialect.asChunks?.(parsed, this.#prepared.wantsUsage)
        : undefined;
    const tell = (): void =>
      chunks
        ? this.#reply.chunks(chunks)
        : this.#reply.whole(status, pickHeaders(headers, RESPONSE_HEADERS), bytes);
    return { status, response: parsed ?? errorResponse(text), tell };
  }

  /** What arrived stays on record even if the stream breaks. */
  async #relay({ statusCode, body }: UpstreamResponse): Promise<Ending> {
    const assembler = this.request.dialect.assembler();
    const isWithheld = (event: RawJson): boolean =>
      this.#prepared.addsUsage && event.get("usage")?.kind === "object" && !event.get("choices", 0);
    try {
      const last = await relay(body, assembler, this.#reply, isWithheld);
      const response = assembler.result();
      const tell = (): void => {
        if (last) this.#reply.event(last);
        this.#reply.end();
      };
      return { status: hasError(response) ? 502 : statusCode, response, tell };
    } catch (error) {
      const message = this.signal.aborted ? "The agent went away" : `Upstream model server failed: ${error}`;
      const response = assembler.result().with({ error: { message } });
      return { status: this.signal.aborted ? CANCELLED : 502, response, tell: () => this.#reply.breakOff() };
    }
  }

  async #conclude({ status, response, tell }: Ending): Promise<void> {
    const { store, settings } = this.context;
    const { rolloutId, attemptId, dialect } = this.request;
    if (dialect.isRecorded) {
      const { data, figures } = recordOf({
        dialect,
        server: this.server,
        request: this.#prepared.body,
        response,
        status,
        retries: this.#retries,
        latencyMs: performance.now() - this.#startedAt,
        wantsTokenIds: settings.training !== undefined,
      });
      await store.write(() => store.events.appendCall(rolloutId, attemptId, data, figures));
    }
    tell();
  }

  #refusal(status: number, detail: string): Ending {
    const tell = (): void => this.#reply.json(status, { detail, error: { message: detail } });
    return { status, response: errorResponse(detail), tell };
  }

  #cancelled(): Ending {
    const response = errorResponse("The agent went away");
    return { status: this.#statusIfCancelled, response, tell: () => this.#reply.breakOff() };
  }

  /** As on a full disk. An answer that is not on record is not given, and a stream may have begun. */
  #giveUp(err: unknown): void {
    this.context.log.error({ err, rollout_id: this.request.rolloutId }, "A model call could not be recorded");
    this.#refusal(err instanceof StoreError ? 503 : 500, "The call could not be recorded").tell();
  }

  #turnAway({ message, pause }: PausedError): void {
    const headers = { "retry-after": String(pause.retry_after_seconds), "x-agl-paused": "true" };
    this.#reply.json(429, { error: message, reason: pause.reason }, headers);
  }
}

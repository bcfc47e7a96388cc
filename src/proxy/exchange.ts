import type { IncomingHttpHeaders } from "node:http";
import { Readable } from "node:stream";
import { errorOf } from "../apis/errors.js";
import { parseOrUndefined, type RawJson } from "../json/raw-json.js";
import type { Repeat } from "../json/repeats.js";
import { type CallEnding, isModelFault } from "../scoring/calls.js";
import type { SpanFinder } from "../store/spans.js";
import { type JudgedAnswer, judgeAnswer, statusInside } from "./call-failures.js";
import type { Delivery } from "./delivery.js";
import { errorResponse, splitExperts } from "./record.js";
import { EndlessStreamError, relay } from "./relay.js";
import type { Reply } from "./reply.js";
import type { PreparedRequest } from "./request.js";
import { isRetryable, pickHeaders, retryAfterMs, withoutKey } from "./upstream.js";
import type { UpstreamResponse } from "./upstream-response.js";

/** By the convention of nginx, 499 says that the caller went away before the answer. */
export const ABANDONED = { ending: "abandoned", status: 499, message: "The agent went away" } as const;
const RESPONSE_HEADERS = [
  "content-type",
  "content-encoding",
  "retry-after",
  "x-should-retry",
  "x-request-id",
  "request-id",
];

/** How one try ended: what goes on record, and what the agent is then told. */
export interface TryResult extends JudgedAnswer {
  status: number;
  response: RawJson;
  routedExperts?: RawJson;
  /** Present if another try may fare better: how long the server asks all its callers to wait. */
  retryAfterMs?: number;
  tell(): void;
}

export interface ExchangeOptions {
  prepared: PreparedRequest;
  reply: Pick<Reply, "fail" | "keepAlive" | "breakOff">;
  delivery: Delivery;
  signal: AbortSignal;
  key: string | undefined;
  finder?: SpanFinder;
}

/** One try at the model server. */
export class Exchange {
  /** When the server was asked, or last sent a part of its answer. */
  heardAt = performance.now();
  /** Part of the answer has gone to the agent, so it cannot be tried again. */
  hasRelayed = false;

  constructor(private readonly options: ExchangeOptions) {}

  async run(send: () => Promise<UpstreamResponse>): Promise<TryResult> {
    let response: UpstreamResponse | undefined;
    try {
      response = await send();
      const { statusCode, headers, body } = response;
      if (body instanceof Readable) return await this.#relay(statusCode, headers, body);
      return this.#whole(statusCode, headers, await body);
    } catch (error) {
      return this.#broken(error, response ? "model_cut_short" : "model_unreachable");
    }
  }

  #whole(status: number, headers: IncomingHttpHeaders, received: Buffer): TryResult {
    const { prepared, delivery, reply, key, finder } = this.options;
    if (status >= 300 && status < 400) {
      const message = `The model server answered ${status}, a redirect to ${headers.location}. Reins follows none, since the key would go too`;
      return {
        status,
        response: errorResponse(message),
        ending: "model_redirected",
        message,
        tell: () => reply.fail({ status: 502, message }, { "x-should-retry": "false" }),
      };
    }
    let [bytes, response] = [received, read(received, finder?.repeatsIn(received))];
    if (status >= 400 || errorOf(response)) {
      const text = received.toString();
      const redacted = withoutKey(text, key);
      if (redacted !== text) [bytes, response] = [Buffer.from(redacted), read(redacted)];
    }
    const split = prepared.addsExperts ? splitExperts(response) : { response, routedExperts: undefined };
    if (split.response !== response) bytes = split.response.bytes();
    const { ending, message, isUnknown } = judgeAnswer(status, response, prepared);
    // Each try at output that cannot be parsed is another sample, whether Reins or the agent's client makes it.
    if (status >= 500 && !isModelFault(ending)) headers["x-should-retry"] = "false";
    const passed = pickHeaders(headers, RESPONSE_HEADERS);
    const answer = { ending, message, status, headers: passed, bytes, response: split.response };
    const advice = headers["x-should-retry"];
    const mayPass = isRetryable(status) && isModelFault(ending) && ending !== "model_no_credit";
    const isWorthRetrying = status >= 400 && (advice === undefined ? mayPass : advice === "true");
    return {
      ending,
      message,
      isUnknown,
      status,
      response: split.response,
      routedExperts: split.routedExperts,
      retryAfterMs: isWorthRetrying ? retryAfterMs(headers) : undefined,
      tell: () => delivery.whole(answer),
    };
  }

  /** What arrived stays on record even if the stream breaks. */
  async #relay(statusCode: number, headers: IncomingHttpHeaders, body: Readable): Promise<TryResult> {
    const { prepared, delivery, reply, key } = this.options;
    const assembler = prepared.api.assembler(prepared.operation, prepared.choices);
    try {
      const events = await relay(body, assembler, {
        onPing: () => prepared.isStream && reply.keepAlive(),
        onEvent: (message, event) => {
          [this.heardAt, this.hasRelayed] = [performance.now(), true];
          delivery.relay(message, event);
        },
      });
      const assembled = assembler.result();
      if (!errorOf(assembled)) {
        const answer = { ...judgeAnswer(statusCode, assembled, prepared), response: assembled, last: events };
        return { ...answer, status: statusCode, tell: () => delivery.streamed(answer) };
      }
      const status = statusInside(assembled);
      // An error that opens a stream is as good as a refusal, and can be tried again.
      if (!this.hasRelayed)
        return this.#whole(
          status,
          { ...headers, "content-type": "application/json" },
          Buffer.from(events[0]?.data ?? ""),
        );
      const response = read(withoutKey(assembled.text, key));
      const last = events.map((event) => ({ ...event, data: withoutKey(event.data, key) }));
      const answer = { ...judgeAnswer(statusCode, response, prepared), response, last };
      return {
        ...answer,
        status: isModelFault(answer.ending) ? 502 : 400,
        tell: () => delivery.streamed(answer),
      };
    } catch (error) {
      const broken = this.#broken(error, "model_cut_short");
      if (!this.hasRelayed) return broken;
      // Storing so much would hold up every other call for seconds.
      const response =
        error instanceof EndlessStreamError
          ? broken.response
          : assembler.result().with({ error: { message: broken.message } });
      return { ...broken, response, retryAfterMs: undefined, tell: () => reply.breakOff() };
    }
  }

  #broken(error: unknown, usual: CallEnding): TryResult {
    const { reply, signal } = this.options;
    if (signal.aborted)
      return { ...ABANDONED, response: errorResponse(ABANDONED.message), tell: () => reply.breakOff() };
    const { code = "", message: reason } = error as NodeJS.ErrnoException;
    const isTimeout = /TIME_?D?OUT/.test(code);
    const status = isTimeout ? 504 : 502;
    const message = isTimeout
      ? "Upstream model server timed out"
      : `Upstream model server request failed: ${reason || code}`;
    const ending = /(HEADERS|BODY)_TIMEOUT/.test(code) ? "model_stalled" : usual;
    return {
      ending,
      message,
      status,
      response: errorResponse(message),
      retryAfterMs: 0,
      tell: () => reply.fail({ status, message }),
    };
  }
}

const read = (body: string | Buffer, repeats?: Repeat[]): RawJson =>
  parseOrUndefined(body, repeats) ?? errorResponse(body.toString());

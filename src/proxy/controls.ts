// A control call asks a server the same thing again, without the part that is under suspicion.

import type { ControlForm } from "../apis/api.js";
import { systemClock } from "../scope/clock.js";
import { firstCallKey } from "../scoring/activity.js";
import type { Store } from "../store/store.js";
import { requestIn } from "./call-failures.js";
import { controlRequest, type FirstCall } from "./control-request.js";
import { Exchange } from "./exchange.js";
import type { Outbound } from "./outbound.js";
import { factsOf } from "./record.js";
import type { Conclusion } from "./recorder.js";
import type { PreparedRequest } from "./request.js";
import { send } from "./send.js";
import type { CallRequest } from "./upstream-request.js";

const CONTROL_MS_MAX = 10_000;
const SILENT: Conclusion = {
  ending: "model_stalled",
  status: 504,
  message: `It began no answer within ${CONTROL_MS_MAX / 1000} s`,
};
const ignore = (): void => {};

/** A call whose failure may be its agent's or the server's. */
export interface Suspect {
  request: CallRequest;
  prepared: PreparedRequest;
  form: ControlForm;
  endpoint: string;
}

export interface ControlResult {
  /** Absent if it was answered. */
  failure?: Conclusion;
  waitedMs: number;
}

export class Controls {
  readonly #closed = new AbortController();
  /** By what they ask of whom: the control that is under way, and the one that will follow it. */
  readonly #shared = new Map<string, { sent: Promise<ControlResult>; next?: Promise<ControlResult> }>();

  constructor(
    private readonly store: Store,
    private readonly outbound: Outbound,
  ) {}

  firstCall({ request, form }: Suspect): FirstCall | undefined {
    const seq = request.rollout.activity().firstCalls[firstCallKey(request, form.path)];
    const record = seq === undefined ? undefined : this.store.events.callAt(seq);
    const sent = record?.get("request");
    return sent && { request: sent, wasAnswered: record?.get("status")?.text === '"ok"' };
  }

  /** Suspects with the same settings share a control. Its answer speaks only for those that came before it was sent. */
  ask(suspect: Suspect): Promise<ControlResult> {
    const prepared = controlRequest(suspect.prepared, suspect.form, this.firstCall(suspect));
    const key = `${suspect.request.run} ${suspect.endpoint} ${suspect.form.path} ${requestIn(prepared).text}`;
    const begin = (): Promise<ControlResult> => {
      const sent = this.#send(suspect, prepared).finally(() => {
        if (!this.#shared.get(key)?.next) this.#shared.delete(key);
      });
      this.#shared.set(key, { sent });
      return sent;
    };
    const shared = this.#shared.get(key);
    if (!shared) return begin();
    shared.next ??= shared.sent.then((result) => {
      if (!result.failure) return begin();
      this.#shared.delete(key);
      return result;
    });
    return shared.next;
  }

  close(): void {
    this.#closed.abort();
  }

  async #send({ request, form, endpoint }: Suspect, prepared: PreparedRequest): Promise<ControlResult> {
    const { model, run, isJudge } = request;
    const [startedAtMs, cut] = [Date.now(), new AbortController()];
    const cancelDeadline = systemClock.after(CONTROL_MS_MAX, () => cut.abort());
    const signal = AbortSignal.any([cut.signal, this.#closed.signal]);
    let hasToken = false;
    const exchange = new Exchange({
      ...{ prepared, signal, key: model.key },
      reply: { fail: ignore, keepAlive: ignore, breakOff: ignore },
      delivery: {
        relay(_, event) {
          hasToken ||= event !== undefined && form.hasToken(event);
          if (hasToken) cut.abort();
        },
        streamed: ignore,
        whole: ignore,
      },
    });
    const [path = "", query] = form.path.replace("{model}", () => encodeURI(model.name)).split("?");
    const passedOn = { headers: request.passedOn.headers, url: query ? `?${query}` : request.passedOn.url };
    const { api, operation, body } = prepared;
    const { ending, status, message, response } = await exchange.run(() =>
      send(this.outbound, { endpoint, api, operation, model, path, passedOn, body, signal }),
    );
    cancelDeadline();
    const waitedMs = Date.now() - startedAtMs;
    const last = { ending, http_status: status, message, silent_ms: 0 };
    const facts = factsOf(
      prepared,
      { isJudge, isFromScript: false, startedAtMs },
      { last, response, wasUnanswered: !hasToken },
    );
    const counted = { facts: { ...facts, isControl: true as const }, latencyMs: waitedMs };
    // If the store cannot be written, the suspect's own record says so.
    await this.store.write(() => this.store.modelTallies.add(run, counted)).catch(ignore);
    if (hasToken || ending === "whole") return { waitedMs };
    return { failure: ending === "abandoned" ? SILENT : { ending, status, message }, waitedMs };
  }
}

import type { Logger } from "pino";
import type { CallEnding } from "../rollout/calls.js";
import { isBudgetSpent, pinnedEndpoint } from "../rollout/model.js";
import { StoreError } from "../store/database.js";
import type { Store } from "../store/store.js";
import { Exchange, type TryResult } from "./exchange.js";
import { type Gate, PausedError, type Waiter } from "./gate.js";
import { keyHeaders } from "./key-headers.js";
import type { Order } from "./order.js";
import type { Outbound } from "./outbound.js";
import { errorResponse } from "./record.js";
import { type Conclusion, Recorder } from "./recorder.js";
import { withoutUsage } from "./request.js";
import type { RolloutCalls } from "./rollout-calls.js";
import type { ProxySettings } from "./settings.js";
import {
  BACKOFF_DEFAULT,
  backoffMs,
  pickHeaders,
  SILENCE_MS_MAX,
  TRIES_MAX,
  type UpstreamResponse,
  upstreamTarget,
} from "./upstream.js";

const KEEP_ALIVE_MS_DEFAULT = 30_000;
const REQUEST_HEADERS = [
  "anthropic-version",
  "anthropic-beta",
  "anthropic-workspace-id",
  "openai-beta",
  "openai-organization",
  "openai-project",
];
const PAUSED: Conclusion = { ending: "model_paused", status: 429, message: "The proxy was paused" };

export interface CallContext {
  store: Store;
  settings: ProxySettings;
  gate: Gate;
  outbound: Outbound;
  log: Logger;
  /** The gateway is stopping, so it is not the agent that cuts its calls off. */
  isClosing: boolean;
}

export interface CallOrder extends Order {
  run: number;
  attemptId: string;
  rollout: RolloutCalls;
  signal: AbortSignal;
}

/** One model call, from the agent's request to its record. */
export class Call {
  readonly #waiter: Waiter;
  readonly #recorder: Recorder;
  /** What the agent has met if it gives up while the call is held back. */
  #heldBy: Conclusion = {
    ending: "model_held",
    status: 429,
    message: "It was waiting for its turn at the model",
  };
  #pinger: NodeJS.Timeout | undefined;

  constructor(
    private readonly context: CallContext,
    private readonly order: CallOrder,
  ) {
    const { model, signal, prepared } = order;
    this.#waiter = { signal, isPausable: model.url === undefined };
    this.#recorder = new Recorder(order, prepared, {
      model: model.name,
      endpoint: model.url ?? "",
      version: 0,
    });
  }

  async run(): Promise<void> {
    const { rollout, signal, reply } = this.order;
    if (this.#recorder.prepared.isRestreamed) this.#keepAlive();
    try {
      await rollout
        .holding(() => this.#passGate())
        .catch((error) => {
          if (error instanceof PausedError) return this.#turnAway(error);
          if (error !== signal.reason) throw error;
          return this.#conclude({
            ...this.#heldBy,
            response: errorResponse("The agent went away"),
            tell: () => reply.breakOff(),
          });
        });
    } catch (error) {
      await this.#giveUp(error);
    } finally {
      clearInterval(this.#pinger);
    }
  }

  async #passGate(): Promise<void> {
    const { gate, settings } = this.context;
    const { run, rules, isJudge, reply, signal, objection } = this.order;
    if (objection) return this.#refuse("call_not_translated", 400, objection);
    const lane =
      isJudge || rules.concurrency === undefined
        ? undefined
        : { name: String(run), width: rules.concurrency };
    // Agent Lightning says that it has no server even while it is paused.
    if (!settings.holdsCalls && !this.#chooseServer()) return this.#lackServers();
    for (;;) {
      try {
        // The record is made inside the gate, so that a drained proxy has recorded everything.
        return await gate.pass(this.#waiter, lane, () => this.#tryUntilFinal());
      } catch (error) {
        // Once a stream has begun, no client would try again after a refusal.
        if (!(error instanceof PausedError && (settings.holdsCalls || reply.hasBegun))) throw error;
      }
      this.#heldBy = PAUSED;
      if (this.#recorder.prepared.isStream) this.#keepAlive();
      await gate.resumed(signal, settings.silenceMsMax ?? SILENCE_MS_MAX);
    }
  }

  async #tryUntilFinal(): Promise<void> {
    const { gate, settings, store, log } = this.context;
    const { rules, run, isJudge, rollout } = this.order;
    for (let delayMs = 0; ; ) {
      if (!this.#chooseServer()) return this.#lackServers();
      const server = `${this.#recorder.server.model} ${this.#recorder.server.endpoint}`;
      await gate.clearance(this.#waiter, server, delayMs);
      if (!isJudge && rules.tokenBudget !== undefined && isBudgetSpent(store.events.modelTally(run), rules)) {
        return this.#refuse("token_budget", 402, "The run's token budget is spent");
      }
      const result = await rollout.atServer(async () => {
        const result = await this.#try();
        const isFinal = result.retryAfterMs === undefined || this.#recorder.retries + 1 >= TRIES_MAX;
        gate.holdBack(server, result.retryAfterMs ?? 0);
        if (isFinal) await this.#conclude(result);
        return isFinal ? undefined : result;
      });
      if (!result) return;
      const { ending, status, message } = result;
      this.#heldBy = { ending, status, message };
      delayMs = backoffMs(settings.backoff ?? BACKOFF_DEFAULT, this.#recorder.retries++);
      log.warn({ rollout_id: rollout.id, status }, "Trying a model call again");
    }
  }

  async #try(): Promise<TryResult> {
    const { reply, delivery, signal, model } = this.order;
    const prepared = this.#recorder.prepared;
    if (model.url === undefined)
      this.#recorder.policyVersion = this.context.store.models.policyVersion(this.#recorder.server);
    const exchange = new Exchange({ prepared, reply, delivery, signal, key: model.key });
    const result = await exchange.run(() => this.#send());
    this.#recorder.tried(exchange, result);
    const isUsageRefused =
      prepared.addsUsage &&
      result.status >= 400 &&
      !exchange.hasRelayed &&
      result.message.includes("stream_options");
    if (!isUsageRefused) return result;
    this.#recorder.prepared = withoutUsage(prepared);
    return this.#try();
  }

  #send(): Promise<UpstreamResponse> {
    const { passedOn, model, signal } = this.order;
    const { dialect, body } = this.#recorder.prepared;
    const { origin, path } = upstreamTarget(this.#recorder.server.endpoint, this.order.path, passedOn.url);
    return this.context.outbound.to(origin).request({
      origin,
      path,
      method: dialect.method ?? "POST",
      headers: {
        "content-type": "application/json",
        ...pickHeaders(passedOn.headers, REQUEST_HEADERS),
        ...keyHeaders(dialect.vendor, model.key, origin),
      },
      body: dialect.path.includes(":name") ? undefined : body,
      signal,
    });
  }

  /** Again for each try, since a trainer may have registered others, or new versions, meanwhile. */
  #chooseServer(): boolean {
    const { model, rollout } = this.order;
    if (model.url !== undefined) return true;
    const server = pinnedEndpoint(rollout.id, this.context.store.models.serving(model.name));
    this.#recorder.server = server ?? this.#recorder.server;
    return server !== undefined;
  }

  #keepAlive(): void {
    const { keepAliveMs = KEEP_ALIVE_MS_DEFAULT } = this.context.settings;
    this.#pinger ??= setInterval(() => this.order.reply.keepAlive(), keepAliveMs);
  }

  /** Records a call that Reins itself would not send. */
  #refuse(ending: CallEnding, status: number, message: string): Promise<void> {
    const tell = (): void => this.order.reply.fail({ status, message }, { "x-should-retry": "false" });
    return this.#conclude({ ending, status, message, response: errorResponse(message), tell });
  }

  async #conclude(result: TryResult): Promise<void> {
    const isCutOff = result.ending === "abandoned" && this.context.isClosing;
    await this.#recorder.record(
      isCutOff ? { ...result, ending: "model_cut_short", message: "The gateway stopped" } : result,
    );
    result.tell();
  }

  async #lackServers(): Promise<void> {
    const { reply, model } = this.order;
    const detail = `No servers available for model '${model.name}'`;
    await this.#recorder.note({ ending: "model_unreachable", status: 503, message: detail });
    if (reply.hasBegun) reply.fail({ status: 503, message: detail });
    else reply.json(503, JSON.stringify({ detail }));
  }

  async #turnAway({ message, pause }: PausedError): Promise<void> {
    const { reply } = this.order;
    await this.#recorder.note(PAUSED);
    const headers = { "retry-after": String(pause.retry_after_seconds), "x-agl-paused": "true" };
    if (reply.hasBegun) reply.fail({ status: 429, message });
    else reply.json(429, JSON.stringify({ error: message, reason: pause.reason }), headers);
  }

  /** As on a full disk. An answer that is not on record is not given, and a stream may have begun. */
  async #giveUp(err: unknown): Promise<void> {
    const { rollout, reply } = this.order;
    const [status, message] = [err instanceof StoreError ? 503 : 500, "The call could not be recorded"];
    this.context.log.error({ err, rollout_id: rollout.id }, "A model call could not be recorded");
    await this.#recorder.note({ ending: "call_not_recorded", status, message });
    reply.fail({ status, message });
  }
}

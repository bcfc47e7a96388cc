import type { Logger } from "pino";
import { type CallEnding, isModelFault, type ModelFault } from "../rollout/calls.js";
import { isBudgetSpent, type Model, pinnedEndpoint } from "../rollout/model.js";
import { StoreError } from "../store/database.js";
import type { Store } from "../store/store.js";
import { Exchange, type TryResult } from "./exchange.js";
import { type Gate, PausedError, type Waiter } from "./gate.js";
import type { Order } from "./order.js";
import type { Outbound } from "./outbound.js";
import { type Ended, errorResponse, factsOf, recordOf } from "./record.js";
import { type PreparedRequest, withoutUsage } from "./request.js";
import type { RolloutCalls } from "./rollout-calls.js";
import type { ProxySettings } from "./settings.js";
import {
  BACKOFF_DEFAULT,
  backoffMs,
  keyHeaders,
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
const CHAT_HINT = "If the server speaks only chat completions, pass --model-api chat";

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
  readonly #startedAt = performance.now();
  #prepared: PreparedRequest;
  #server: Model;
  #policyVersion = 0;
  #retries = 0;
  #silentMs = 0;
  #wasUnanswered = true;
  /** What the agent has met if it gives up while the call is held back. */
  #heldBy: Pick<TryResult, "ending" | "status" | "message"> = {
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
    this.#prepared = prepared;
    this.#waiter = { signal, isPausable: model.url === undefined };
    this.#server = { model: model.name, endpoint: model.url ?? "", version: 0 };
  }

  async run(): Promise<void> {
    const { rollout, signal, reply } = this.order;
    if (this.#prepared.isRestreamed) this.#keepAlive();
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
    if (objection) return this.#refuse("request_invalid", 400, objection);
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
      this.#heldBy = { ending: "model_paused", status: 429, message: "The proxy was paused" };
      if (this.#prepared.isStream) this.#keepAlive();
      await gate.resumed(signal, settings.silenceMsMax ?? SILENCE_MS_MAX);
    }
  }

  async #tryUntilFinal(): Promise<void> {
    const { gate, settings, store, log } = this.context;
    const { rules, run, isJudge, rollout } = this.order;
    for (let delayMs = 0; ; ) {
      if (!this.#chooseServer()) return this.#lackServers();
      const server = `${this.#server.model} ${this.#server.endpoint}`;
      await gate.clearance(this.#waiter, server, delayMs);
      if (!isJudge && rules.tokenBudget !== undefined && isBudgetSpent(store.events.modelTally(run), rules)) {
        return this.#refuse("token_budget", 402, "The run's token budget is spent");
      }
      const result = await rollout.atServer(async () => {
        const result = await this.#try();
        const isFinal = result.retryAfterMs === undefined || this.#retries + 1 >= TRIES_MAX;
        gate.holdBack(server, result.retryAfterMs ?? 0);
        if (isFinal) await this.#conclude(result);
        return isFinal ? undefined : result;
      });
      if (!result) return;
      const { ending, status, message } = result;
      this.#heldBy = { ending, status, message };
      delayMs = backoffMs(settings.backoff ?? BACKOFF_DEFAULT, this.#retries++);
      log.warn({ rollout_id: rollout.id, status }, "Trying a model call again");
    }
  }

  async #try(): Promise<TryResult> {
    const { reply, delivery, signal, model } = this.order;
    const prepared = this.#prepared;
    if (model.url === undefined) this.#policyVersion = this.context.store.models.policyVersion(this.#server);
    const exchange = new Exchange({ prepared, reply, delivery, signal, key: model.key });
    const result = await exchange.run(() => this.#send());
    this.#wasUnanswered =
      !exchange.hasRelayed && (result.ending === "abandoned" || isModelFault(result.ending));
    this.#silentMs = (this.#wasUnanswered ? this.#silentMs : 0) + performance.now() - exchange.heardAt;
    if (
      !(
        prepared.addsUsage &&
        [400, 422].includes(result.status) &&
        result.response.text.includes("stream_options")
      )
    )
      return result;
    this.#prepared = withoutUsage(prepared);
    return exchange.hasRelayed ? result : this.#try();
  }

  #send(): Promise<UpstreamResponse> {
    const { passedOn, model, signal } = this.order;
    const { dialect, body } = this.#prepared;
    const { origin, path } = upstreamTarget(this.#server.endpoint, this.order.path, passedOn.url);
    return this.context.outbound.to(origin).request({
      origin,
      path,
      method: dialect.method ?? "POST",
      headers: {
        "content-type": "application/json",
        ...pickHeaders(passedOn.headers, REQUEST_HEADERS),
        ...keyHeaders(dialect.vendor, model.key),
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
    this.#server = server ?? this.#server;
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
    const { rollout, attemptId, isJudge } = this.order;
    const prepared = this.#prepared;
    if (prepared.dialect.purpose !== "lookup") {
      const ended = { ...result, ...this.#ended(this.#explained(result)) };
      const latencyMs = performance.now() - this.#startedAt;
      const data = recordOf(prepared.body, ended, this.#server, this.#retries, latencyMs);
      const facts = factsOf(prepared, isJudge, ended);
      await rollout.record({ attemptId, data, facts, latencyMs, policyVersion: this.#policyVersion });
    }
    result.tell();
  }

  #explained(result: TryResult): Pick<TryResult, "ending" | "status" | "message"> {
    const { ending, status, message } = result;
    if (ending === "abandoned" && this.context.isClosing)
      return { ending: "model_cut_short", status, message: "The gateway stopped" };
    const mayLackApi =
      [404, 405].includes(status) &&
      !this.#prepared.dialect.asChunks &&
      this.#prepared.dialect.purpose === "generation";
    return mayLackApi ? { ending, status, message: `${message}. ${CHAT_HINT}` } : result;
  }

  #ended({ ending, status, message }: Pick<TryResult, "ending" | "status" | "message">): Ended {
    const silent_ms = ending === "abandoned" || isModelFault(ending) ? Math.round(this.#silentMs) : 0;
    const wasUnanswered = this.#wasUnanswered && (ending === "abandoned" || isModelFault(ending));
    return { last: { ending, http_status: status, message, silent_ms }, wasUnanswered };
  }

  /** For a call that leaves no event, as in Agent Lightning, but still tells why the agent got no answer. */
  async #note(ending: ModelFault, status: number, message: string): Promise<void> {
    if (this.#prepared.dialect.purpose === "lookup") return;
    const { rollout, isJudge } = this.order;
    await rollout.note(factsOf(this.#prepared, isJudge, this.#ended({ ending, status, message })));
  }

  async #lackServers(): Promise<void> {
    const { reply, model } = this.order;
    const detail = `No servers available for model '${model.name}'`;
    await this.#note("model_unreachable", 503, detail);
    if (reply.hasBegun) reply.fail({ status: 503, message: detail });
    else reply.json(503, JSON.stringify({ detail }));
  }

  async #turnAway({ message, pause }: PausedError): Promise<void> {
    const { reply } = this.order;
    await this.#note("model_paused", 429, "The proxy was paused");
    const headers = { "retry-after": String(pause.retry_after_seconds), "x-agl-paused": "true" };
    if (reply.hasBegun) reply.fail({ status: 429, message });
    else reply.json(429, JSON.stringify({ error: message, reason: pause.reason }), headers);
  }

  /** As on a full disk. An answer that is not on record is not given, and a stream may have begun. */
  async #giveUp(err: unknown): Promise<void> {
    const { rollout, reply } = this.order;
    const [status, message] = [err instanceof StoreError ? 503 : 500, "The call could not be recorded"];
    this.context.log.error({ err, rollout_id: rollout.id }, "A model call could not be recorded");
    await this.#note("call_not_recorded", status, message);
    reply.fail({ status, message });
  }
}

import type { Logger } from "pino";
import { readJson } from "../http/body.js";
import { disconnection } from "../http/disconnection.js";
import { HttpError } from "../http/errors.js";
import { RawJson } from "../json/raw-json.js";
import { evidenceOf } from "../rollout/activity.js";
import type { CallEvidence } from "../rollout/calls.js";
import type { CallRules, ModelAccess } from "../rollout/model.js";
import type { RolloutHead } from "../store/rows.js";
import type { Store } from "../store/store.js";
import { Call, type CallContext, type CallOrder } from "./call.js";
import { Gate } from "./gate.js";
import { type AgentRequest, orderFor } from "./order.js";
import { Outbound } from "./outbound.js";
import { factsOfUnread } from "./record.js";
import type { Mode } from "./request.js";
import { RolloutCalls } from "./rollout-calls.js";
import type { ProxySettings } from "./settings.js";
import { SILENCE_MS_MAX } from "./upstream.js";

/** No server has it, so a call to it fails as the model's fault and says why. */
const NO_MODEL: ModelAccess = { name: "(none: this run has no --model)" };

/** Forwards agents' model calls, and records each as an event of its rollout. */
export class ModelProxy {
  readonly gate = new Gate();
  readonly #context: CallContext;
  readonly #rollouts = new Map<string, RolloutCalls>();

  constructor(
    private readonly store: Store,
    private readonly settings: ProxySettings,
    log: Logger,
  ) {
    this.gate.setPause(store.models.pause());
    const outbound = new Outbound(settings.silenceMsMax ?? SILENCE_MS_MAX);
    this.#context = { store, settings, gate: this.gate, outbound, log, isClosing: false };
  }

  /** The names that a call of this rollout can give. */
  modelNames(head: RolloutHead, mode: Mode): string[] {
    const { model, judge } = this.#rulesFor(head);
    return [...new Set(mode === "judge" ? [judge?.name] : [model.name, judge?.name])].filter(
      (name) => name !== undefined,
    );
  }

  /** The store's, with what only the proxy knows: time held so far, and calls that it could not record. */
  evidence(rolloutId: string): CallEvidence {
    const stored = this.store.events.evidence(rolloutId);
    const live = this.#rollouts.get(rolloutId);
    return live ? evidenceOf(live.activity(), stored.reward) : stored;
  }

  async forward(request: AgentRequest): Promise<void> {
    const { head, attemptId, mode } = request;
    const { id, run } = head;
    const rollout = this.#rollouts.get(id) ?? new RolloutCalls(this.store, id);
    this.#rollouts.set(id, rollout);
    const cancellation = disconnection(request.incoming);
    const { signal } = cancellation;
    // In a callback, so that nothing holds the request's text while the model thinks.
    const done = readRequest(request, rollout, signal)
      .then((asked) => orderFor(request, asked, this.#rulesFor(head)))
      .then(
        (order) =>
          order && this.#callWithinCaps(Object.assign(order, { run, attemptId, rollout, signal }), mode),
      );
    rollout.inFlight.set(done, cancellation);
    try {
      await done;
    } finally {
      rollout.inFlight.delete(done);
      if (rollout.isIdle) this.#rollouts.delete(id);
    }
  }

  /** Cancels what a rollout still has in flight. Resolves once all its calls are on record. */
  async settle(rolloutId: string): Promise<void> {
    const calls = [...(this.#rollouts.get(rolloutId)?.inFlight ?? [])];
    for (const [, cancellation] of calls) cancellation.abort();
    await Promise.allSettled(calls.map(([done]) => done));
  }

  async close(): Promise<void> {
    this.#context.isClosing = true;
    await Promise.all([...this.#rollouts.keys()].map((id) => this.settle(id)));
    await this.#context.outbound.close();
  }

  /** The gateway's own key is for the servers that are registered with it, and for no address that a run gives. */
  #rulesFor(head: RolloutHead): CallRules {
    const { rulesFor, defaultRules } = this.settings;
    const rules = rulesFor?.(head);
    if (!rules) return defaultRules ?? { model: NO_MODEL };
    const key = defaultRules?.model.url === undefined ? defaultRules?.model.key : undefined;
    const withKey = (model: ModelAccess): ModelAccess =>
      model.url === undefined ? { ...model, key: model.key ?? key } : model;
    return { ...rules, model: withKey(rules.model), judge: rules.judge && withKey(rules.judge) };
  }

  async #callWithinCaps(order: CallOrder, mode: Mode): Promise<void> {
    const { rollout, isJudge, prepared, reply } = order;
    const call = new Call(this.#context, order);
    if (mode === "judge" || prepared.dialect.purpose === "lookup") return call.run();
    const cap = capReached(order);
    if (cap) {
      await rollout.amend((activity) => {
        activity.cap ??= cap;
      });
      const message = `This rollout has reached its cap, --${cap.replace("_", "-")}`;
      reply.fail({ status: 402, message }, { "x-should-retry": "false" });
      return;
    }
    const counter = isJudge ? "judgeCalls" : "calls";
    rollout.charged[counter]++;
    await call.run().finally(() => rollout.charged[counter]--);
  }
}

/** An agent may call the judge as often as its own model, so that no loop is without a bound. */
function capReached({ rollout, rules, isJudge }: CallOrder): CallEvidence["cap"] {
  const { callsMax = Infinity, tokensMax = Infinity } = rules;
  if (callsMax === Infinity && tokensMax === Infinity) return null;
  const { charged } = rollout.activity();
  const counter = isJudge ? "judgeCalls" : "calls";
  if (charged[counter] + rollout.charged[counter] >= callsMax) return "max_calls";
  return !isJudge && charged.tokens >= tokensMax ? "max_tokens" : null;
}

async function readRequest(
  { dialect, incoming, outgoing }: AgentRequest,
  rollout: RolloutCalls,
  signal: AbortSignal,
): Promise<RawJson> {
  if (dialect.path.includes(":name")) return new RawJson("{}");
  // A body that is still on its way must not hold up `settle`.
  const stop = (): void => void incoming.destroy();
  const isOnItsWay = !incoming.complete;
  if (isOnItsWay) signal.addEventListener("abort", stop);
  try {
    const body = await readJson(
      incoming,
      outgoing,
      (wait) => void rollout.holding(() => wait).catch(() => {}),
    );
    if (body.kind === "object") return body;
  } catch (error) {
    if (!(error instanceof HttpError)) throw error;
    if (error.status === 503) await rollout.note(factsOfUnread(error.message, rollout.activity()));
    if (error.status !== 422) throw error;
  } finally {
    if (isOnItsWay) signal.removeEventListener("abort", stop);
  }
  throw new HttpError(400, "Invalid JSON in request body");
}

import { randomBytes } from "node:crypto";
import type { Logger } from "pino";
import { GatewayWatch, OUTAGE_MS_MIN } from "../client/gateway-watch.js";
import { parseUndecoded, readJson } from "../http/body.js";
import { disconnection } from "../http/disconnection.js";
import { HttpError } from "../http/errors.js";
import { watchForReset } from "../http/receipt.js";
import { RawJson } from "../json/raw-json.js";
import { type CallRules, type ModelAccess, NO_MODEL } from "../schemas/model.js";
import { type CallEnd, chargesOf, evidenceOf, roleOf } from "../scoring/activity.js";
import type { CallEnding, CallEvidence } from "../scoring/calls.js";
import type { RolloutHead } from "../store/rows.js";
import type { Store } from "../store/store.js";
import { Call } from "./call.js";
import type { CallContext } from "./context.js";
import { Controls } from "./controls.js";
import { Gate } from "./gate.js";
import { ServerHealths } from "./outages.js";
import { Outbound } from "./outbound.js";
import type { Mode } from "./request.js";
import { type CallInFlight, RolloutCalls } from "./rollout-calls.js";
import type { ProxySettings } from "./settings.js";
import { SILENCE_MS_MAX } from "./upstream.js";
import {
  type AgentRequest,
  type CallRequest,
  translationOf,
  upstreamRequestFor,
} from "./upstream-request.js";
import { CALL_HEADER, Wait } from "./wait.js";

const PROBES_MAX = 4;

/** Forwards agents' model calls, and records each as an event of its rollout. */
export class ModelProxy {
  readonly gate = new Gate();
  /** Of the gateway that serves this proxy, which starts it. */
  readonly watch = new GatewayWatch();
  readonly #context: CallContext;
  readonly #calledRuns = new Set<number>();
  readonly #rollouts = new Map<string, RolloutCalls>();

  constructor(
    private readonly store: Store,
    private readonly settings: ProxySettings,
    log: Logger,
  ) {
    this.gate.setPause(store.models.pause());
    const outbound = new Outbound(settings.silenceMsMax ?? SILENCE_MS_MAX);
    const tell = settings.onTrouble ?? ((message: string): void => log.warn(message));
    const [controls, healths, told] = [
      new Controls(store, outbound),
      new ServerHealths(store, tell),
      new Set<string>(),
    ];
    const tellOnce = (key: string, message: string): void => {
      if (!told.has(key)) tell(message);
      told.add(key);
    };
    const saltPrefix = `reins-${randomBytes(8).toString("hex")}-`;
    this.#context = {
      store,
      settings,
      gate: this.gate,
      outbound,
      controls,
      healths,
      log,
      tellOnce,
      saltPrefix,
      isClosing: false,
    };
  }

  /** The names that a call of this rollout can give. */
  modelNames(head: RolloutHead, mode: Mode): string[] {
    const { model, judge } = this.#rulesFor(head);
    return [...new Set(mode === "judge" ? [judge?.name] : [model.name, judge?.name])].filter(
      (name) => name !== undefined,
    );
  }

  patienceMs(head: RolloutHead): number | undefined {
    return this.#rulesFor(head).patienceMs;
  }

  /** The store's, with what only the proxy knows: time held so far, and calls that it could not record. */
  evidence(rolloutId: string): CallEvidence {
    const stored = this.store.activities.evidence(rolloutId);
    const live = this.#rollouts.get(rolloutId);
    return live ? { ...evidenceOf(live.activity(), stored.reward), is_in_outage: live.inOutage > 0 } : stored;
  }

  async forward(request: AgentRequest): Promise<void> {
    const { head, attemptId, mode } = request;
    const { id, run } = head;
    const rules = this.#rulesFor(head);
    const [rollout, wait] = [this.#callsOf(id), new Wait(this.watch)];
    const isFromScript = mode === "judge" && request.hasScriptsKey;
    rollout.owe(wait.queuedMs);
    if (!isFromScript) this.#noteCalled(run);
    const cancellation = disconnection(request.incoming);
    const { signal } = cancellation;
    const context = {
      run,
      attemptId,
      isFromScript,
      rollout,
      wait,
      signal,
      finder: this.store.events.finderFor(id),
    };
    // In a callback, so that nothing holds the request's text while the model thinks.
    const done = readRequest(request, rules, context)
      .then((asked) => upstreamRequestFor(request, asked, rules))
      .then((call) => call && this.#callWithinCaps(Object.assign(call, context)));
    // Once it is answered, its connection may carry another rollout's call.
    const cancel = (): void => void (request.outgoing.writableEnded || cancellation.abort());
    const call = { name: request.incoming.headers[CALL_HEADER]?.toString(), wait, cancel, done };
    rollout.inFlight.add(call);
    try {
      await done;
      if (!wait.fault) watchForReset(request.incoming.socket, this.#noteIfSlow.bind(this, id, wait));
    } finally {
      rollout.inFlight.delete(call);
      this.#release(rollout);
    }
  }

  /** For a request whose sender had gone before it could be read. */
  async noteUnread(rolloutId: string): Promise<void> {
    if (this.watch.delayMs > OUTAGE_MS_MIN) await this.#noteLost(rolloutId);
  }

  /** Cancels what a rollout still has in flight. Resolves once all its calls are on record. */
  async settle(rolloutId: string): Promise<void> {
    // A call that its agent gave up may still be in the backlog of connections.
    for (let probes = 0; probes < PROBES_MAX && this.watch.delayMs > 0 && !this.#context.isClosing; probes++)
      if (await this.watch.probe()) break;
    await cancelAll(this.#inFlight(rolloutId));
  }

  /** Ends a forwarded call that its agent left after `waitMs`. Resolves to whether it was here, once it is judged. */
  async giveUp(rolloutId: string, name: string, waitMs: number): Promise<boolean> {
    const calls = this.#inFlight(rolloutId).filter((call) => call.name === name);
    for (const { wait } of calls) wait.noteWaited(waitMs);
    await cancelAll(calls);
    return calls.length > 0;
  }

  async close(): Promise<void> {
    this.#context.isClosing = true;
    this.#context.controls.close();
    this.watch.stop();
    await Promise.all([...this.#rollouts.keys()].map((id) => this.settle(id)));
    await this.#context.outbound.close();
  }

  #noteIfSlow(rolloutId: string, wait: Wait): void {
    if (wait.fault) void this.#noteLost(rolloutId);
  }

  async #noteLost(rolloutId: string): Promise<void> {
    const rollout = this.#callsOf(rolloutId);
    // Its agent was told nothing, so the next call may not be the same one again. With no marks, none makes it good.
    await rollout.note({ ...unread("gateway_slow", 499, ""), marks: [] });
    this.#release(rollout);
  }

  #noteCalled(run: number): void {
    if (this.#calledRuns.has(run)) return;
    this.#calledRuns.add(run);
    // If the store cannot be written, the call's own record says so.
    this.store.write(() => this.store.modelTallies.add(run)).catch(() => {});
  }

  #inFlight(rolloutId: string): CallInFlight[] {
    return [...(this.#rollouts.get(rolloutId)?.inFlight ?? [])];
  }

  #callsOf(rolloutId: string): RolloutCalls {
    const rollout = this.#rollouts.get(rolloutId) ?? new RolloutCalls(this.store, rolloutId);
    this.#rollouts.set(rolloutId, rollout);
    return rollout;
  }

  #release(rollout: RolloutCalls): void {
    if (rollout.isIdle && this.#rollouts.get(rollout.id) === rollout) this.#rollouts.delete(rollout.id);
  }

  /** The gateway's own key is for the servers that are registered with it, and for no address that a run gives. */
  #rulesFor(head: RolloutHead): CallRules {
    const { rulesFor, defaultRules } = this.settings;
    const rules = rulesFor?.(head);
    if (!rules) return defaultRules ?? { model: NO_MODEL };
    const key = defaultRules?.model.url === undefined ? defaultRules?.model.key : undefined;
    const withKey = (model: ModelAccess): ModelAccess =>
      model.url === undefined ? { ...model, key: model.key ?? key } : model;
    const { seed } = rules.sampling ?? {};
    // One seed for all the samples of a task would make them all the same.
    const sampling =
      seed === undefined ? rules.sampling : { ...rules.sampling, seed: seed + (head.sample ?? 0) };
    return { ...rules, sampling, model: withKey(rules.model), judge: rules.judge && withKey(rules.judge) };
  }

  async #callWithinCaps(call: CallRequest): Promise<void> {
    const { rollout, isFromScript, reply } = call;
    if (isFromScript || call.prepared.operation.purpose === "lookup")
      return new Call(this.#context, call).run();
    const cap = capReached(call);
    if (cap) {
      await rollout.amend((activity) => {
        activity.cap ??= cap;
      });
      const message = `This rollout has reached its cap, --${cap.replace("_", "-")}`;
      reply.fail({ status: 402, message }, { "x-should-retry": "false" });
      return;
    }
    rollout.charged[roleOf(call)]++;
    await new Call(this.#context, call).run().finally(() => rollout.charged[roleOf(call)]--);
  }
}

async function cancelAll(calls: readonly CallInFlight[]): Promise<void> {
  for (const call of calls) call.cancel();
  await Promise.allSettled(calls.map(({ done }) => done));
}

/** An agent may use the judge as much as its own model, so that no loop is without a bound. */
function capReached(call: CallRequest): CallEvidence["cap"] {
  const { callsMax = Infinity, tokensMax = Infinity } = call.rules;
  if (callsMax === Infinity && tokensMax === Infinity) return null;
  const { calls, tokens } = chargesOf(call.rollout.activity(), call);
  if (calls + call.rollout.charged[roleOf(call)] >= callsMax) return "max_calls";
  return tokens >= tokensMax ? "max_tokens" : null;
}

/** A call whose request was never read, so that its conversation is not known. */
function unread(ending: CallEnding, http_status: number, message: string): CallEnd {
  const last = { ending, http_status, message, silent_ms: 0 };
  return { isJudge: false, marks: null, labels: {}, last, startedAtMs: Date.now() };
}

async function readRequest(
  { api, operation, incoming, outgoing }: AgentRequest,
  rules: CallRules,
  { rollout, signal, finder }: Pick<CallRequest, "rollout" | "signal" | "finder">,
): Promise<RawJson> {
  if (operation.path.includes(":name")) return new RawJson("{}");
  // A body that is still on its way must not hold up `settle`.
  const stop = (): void => void incoming.destroy();
  const isOnItsWay = !incoming.complete;
  if (isOnItsWay) signal.addEventListener("abort", stop);
  try {
    const body = await readJson(incoming, outgoing, {
      onWait: (wait) => void rollout.holding(() => wait).catch(() => {}),
      // Translating reads all of it, which is quicker if it is decoded in one go.
      parse: translationOf(api, rules)
        ? undefined
        : (bytes) => parseUndecoded(bytes, finder.repeatsIn(bytes)),
    });
    if (body.kind === "object") return body;
  } catch (error) {
    if (!(error instanceof HttpError)) throw error;
    if (error.status === 503) await rollout.note(unread("model_held", 503, error.message));
    if (error.status !== 422) throw error;
  } finally {
    if (isOnItsWay) signal.removeEventListener("abort", stop);
  }
  throw new HttpError(400, "Invalid JSON in request body");
}

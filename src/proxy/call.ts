import { chatCompletions } from "../apis/chat/index.js";
import { OUTAGE_MS_MIN } from "../client/gateway-watch.js";
import { isBudgetSpent, isForRun, pinnedEndpoint } from "../schemas/model.js";
import type { CallFacts } from "../scoring/activity.js";
import type { CallEnding } from "../scoring/calls.js";
import { StoreError } from "../store/database.js";
import { Blame } from "./blame.js";
import type { CallContext } from "./context.js";
import { ABANDONED, Exchange, type TryResult } from "./exchange.js";
import { PausedError, type Waiter } from "./gate.js";
import { errorResponse } from "./record.js";
import { type Conclusion, Recorder } from "./recorder.js";
import { withoutUsage, withSalt } from "./request.js";
import { type Outgoing, send } from "./send.js";
import { sendWithIds } from "./token-servers/sample.js";
import { BACKOFF_DEFAULT, backoffMs, SILENCE_MS_MAX, TRIES_MAX } from "./upstream.js";
import type { CallRequest } from "./upstream-request.js";
import type { UpstreamResponse } from "./upstream-response.js";

const KEEP_ALIVE_MS_DEFAULT = 30_000;
/** How often a call that waits out an outage looks whether that has ended. */
const OUTAGE_LOOK_MS = 250;
const PAUSED: Conclusion = { ending: "model_paused", status: 429, message: "The proxy was paused" };
const QUEUED: Conclusion = {
  ending: "model_held",
  status: 429,
  message: "It was waiting for its turn at the model",
};
const SLOW: Conclusion = { ending: "gateway_slow", status: 499, message: "" };

/** One model call, from the agent's request to its record. */
export class Call {
  readonly #waiter: Waiter;
  readonly #recorder: Recorder;
  readonly #blame: Blame;
  /** What the agent has met if it gives up while the call is held back. */
  #heldBy = QUEUED;
  #recorded: CallFacts | undefined;
  #noted: Promise<void> | undefined;
  #pinger: NodeJS.Timeout | undefined;

  constructor(
    private readonly context: CallContext,
    private readonly request: CallRequest,
  ) {
    const { model, signal, prepared, rules, isJudge } = request;
    // A trainer may give its policy's address itself, and must not be sampled from while it updates the weights.
    const isPolicy = !isJudge && rules.training !== undefined && context.settings.holdsCalls === true;
    this.#waiter = { signal, isPausable: model.url === undefined || isPolicy };
    this.#recorder = new Recorder(request, prepared, {
      model: model.name,
      endpoint: model.url ?? "",
      version: 0,
    });
    this.#blame = new Blame(context, request, this.#recorder);
  }

  async run(): Promise<void> {
    const { rollout, signal, reply } = this.request;
    if (this.#recorder.prepared.isRestreamed) this.#keepAlive();
    try {
      await rollout
        .holding(() => this.#passGate())
        .catch((error) => {
          if (error instanceof PausedError) return this.#turnAway(error);
          if (error !== signal.reason) throw error;
          return this.#conclude({
            ...(this.#heldBy === QUEUED ? ABANDONED : this.#heldBy),
            response: errorResponse(ABANDONED.message),
            tell: () => reply.breakOff(),
          });
        });
      if (this.#noted) await this.#noted;
      if (this.#recorded?.last.ending === "abandoned") await this.#blame.judgeSilence(this.#recorded);
    } catch (error) {
      await this.#giveUp(error);
    } finally {
      clearInterval(this.#pinger);
    }
  }

  async #passGate(): Promise<void> {
    const { gate, settings } = this.context;
    const { run, rules, isJudge, reply, signal, objection } = this.request;
    if (objection)
      return this.#refuse(this.#blame.hadAnswer ? "request_invalid" : "call_not_translated", 400, objection);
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
        const mayWait = settings.holdsCalls || reply.hasBegun;
        if (!(error instanceof PausedError && (mayWait || error.pause.drain === false))) throw error;
      }
      this.#heldBy = PAUSED;
      if (this.#recorder.prepared.isStream) this.#keepAlive();
      await gate.resumed(signal, settings.silenceMsMax ?? SILENCE_MS_MAX);
    }
  }

  async #tryUntilFinal(): Promise<void> {
    const { gate, settings, store, log } = this.context;
    const { rules, run, isJudge, rollout, wait } = this.request;
    for (let delayMs = 0; ; ) {
      if (!this.#chooseServer()) return this.#lackServers();
      await gate.clearance(this.#waiter, this.#recorder.serverName, delayMs);
      const outage = isForRun(rules) && this.#blame.health.outage && (await this.#waitOutOutage());
      if (outage) return this.#refuse(outage.ending, outage.status, outage.message);
      if (!isJudge && rules.tokenBudget !== undefined && isBudgetSpent(store.modelTallies.of(run), rules)) {
        return this.#refuse("token_budget", 402, "The run's token budget is spent");
      }
      const heldMs = wait.noteSent();
      if (heldMs > OUTAGE_MS_MIN / 2 && isForRun(rules)) this.request.reply.noteHeld(heldMs);
      const result = await rollout.atServer(() => this.#try());
      gate.holdBack(this.#recorder.serverName, result.retryAfterMs ?? 0);
      if (result.ending === "whole" && isForRun(rules)) this.#blame.health.noteAnswer();
      if (this.#recorder.wasAbortedByUpdate(result)) {
        this.#recorder.isResent = true;
        wait.noteHeld();
        gate.refuseIfPaused(this.#waiter);
        continue;
      }
      if (result.retryAfterMs === undefined || this.#recorder.retries + 1 >= TRIES_MAX) {
        const judged = await this.#blame.judge(result);
        return rollout.atServer(() => this.#conclude(judged));
      }
      const { ending, status, message } = result;
      this.#heldBy = { ending, status, message };
      wait.noteHeld();
      if (ending === "model_unreachable" || (status >= 500 && this.#recorder.retries > 0))
        this.context.healths.avoid(this.#recorder.serverName);
      // One failure may be only a connection that had grown stale.
      if (this.#recorder.retries > 0) await this.#blame.checkServer(result);
      delayMs = backoffMs(settings.backoff ?? BACKOFF_DEFAULT, this.#recorder.retries++);
      log.warn({ rollout_id: rollout.id, status }, "Trying a model call again");
    }
  }

  /** Resolves once the call's server is up or another has replaced it, or with its failure once the run gives up. */
  async #waitOutOutage(): Promise<Conclusion | undefined> {
    const { gate, log } = this.context;
    const { rollout, rules } = this.request;
    for (let { outage } = this.#blame.health; outage; { outage } = this.#blame.health) {
      this.#heldBy = outage.failure;
      if (this.#recorder.prepared.isStream) this.#keepAlive();
      this.#blame.health
        .recheck(outage, rules.patienceMs ?? 0)
        .catch((err: unknown) => log.error({ err }, "Cannot check a model server that is down"));
      rollout.inOutage++;
      await gate.clearance(this.#waiter, "", OUTAGE_LOOK_MS).finally(() => rollout.inOutage--);
      if (outage.isGivenUp) return outage.failure;
      this.#chooseServer();
    }
    return undefined;
  }

  async #try(): Promise<TryResult> {
    const { reply, delivery, signal, model, path, passedOn, finder } = this.request;
    const { models } = this.context.store;
    const version = this.#waiter.isPausable ? models.policyVersion(this.#recorder.server) : undefined;
    if (version !== undefined) this.#salt(version);
    const prepared = this.#recorder.prepared;
    const exchange = new Exchange({ prepared, reply, delivery, signal, finder, key: model.key });
    const [{ api, operation, body }, { endpoint }] = [prepared, this.#recorder.server];
    const result = await exchange.run(() =>
      this.#send({ endpoint, api, operation, model, path, passedOn, body, signal }),
    );
    this.#recorder.tried(exchange, result);
    if (version !== undefined)
      this.#recorder.versions = [version, Math.max(version, models.latestVersion(this.#recorder.server))];
    const isUsageRefused =
      prepared.addsUsage &&
      result.status >= 400 &&
      !exchange.hasRelayed &&
      result.message.includes("stream_options");
    if (!isUsageRefused) return result;
    this.#recorder.prepared = withoutUsage(prepared);
    return this.#try();
  }

  #send(outgoing: Outgoing): Promise<UpstreamResponse> {
    const { outbound, store, tellOnce } = this.context;
    const { rules, rollout, run } = this.request;
    const { tokenIds, operation, marks } = this.#recorder.prepared;
    const server = rules.tokenServer;
    if (!server || !tokenIds || operation !== chatCompletions) return send(outbound, outgoing);
    return sendWithIds(outbound, outgoing, {
      server,
      records: store.events.latestCalls(rollout.id, marks),
      onFallback: (reason) =>
        tellOnce(
          `${run} ${reason.split(":")[0]}`,
          `A call cannot go on from sampled ids on ${server}, since ${reason}`,
        ),
    });
  }

  /** A server that is not trained on, and has never been updated, may be a vendor's, which refuses unknown fields. */
  #salt(version: number): void {
    const { prepared } = this.#recorder;
    if (!prepared.takesSalt || !(prepared.tokenIds || version > 0)) return;
    this.#recorder.prepared = withSalt(prepared, `${this.context.saltPrefix}${version}`);
    // So that only one copy of the body is held while the model thinks.
    this.request.prepared = this.#recorder.prepared;
  }

  /** Again for each try, since a trainer may have registered others, or new versions, meanwhile. */
  #chooseServer(): boolean {
    const { model, rollout, rules, run } = this.request;
    if (model.url !== undefined) return true;
    const { store, healths } = this.context;
    const replicas = store.models.serving(model.name);
    const pinned = pinnedEndpoint(rollout.id, replicas);
    const live = replicas.length > 1 && isForRun(rules) ? healths.liveAmong(run, replicas) : replicas;
    const server = pinned && live.includes(pinned) ? pinned : (pinnedEndpoint(rollout.id, live) ?? pinned);
    this.#recorder.server = server ?? this.#recorder.server;
    return server !== undefined;
  }

  #keepAlive(): void {
    const { keepAliveMs = KEEP_ALIVE_MS_DEFAULT } = this.context.settings;
    this.#pinger ??= setInterval(() => this.request.reply.keepAlive(), keepAliveMs);
  }

  /** Records a call that Reins itself would not send. */
  #refuse(ending: CallEnding, status: number, message: string): Promise<void> {
    const tell = (): void => this.request.reply.fail({ status, message }, { "x-should-retry": "false" });
    return this.#conclude({ ending, status, message, response: errorResponse(message), tell });
  }

  async #conclude(result: TryResult): Promise<void> {
    const ownFault = result.ending === "abandoned" ? this.#ownFault() : undefined;
    this.#recorded = await this.#recorder.record(ownFault ? { ...result, ...ownFault } : result);
    const lateFault = result.ending === "whole" ? this.#ownFault() : undefined;
    const isUnread = lateFault && this.request.reply.isLeftUnread(this.#recorder.prepared.isStream);
    result.tell();
    // The answer is on record, but the agent had stopped waiting for it.
    this.#noted = isUnread?.then((isSo) => (isSo && lateFault ? this.#recorder.note(lateFault) : undefined));
  }

  /** Undefined unless it is because of Reins that the agent has gone. */
  #ownFault(): Conclusion | undefined {
    if (this.context.isClosing)
      return { ...ABANDONED, ending: "model_cut_short", message: "The gateway stopped" };
    const { fault } = this.request.wait;
    return fault && (fault === "held" ? this.#heldBy : SLOW);
  }

  async #lackServers(): Promise<void> {
    const { reply, model } = this.request;
    const detail = `No servers available for model '${model.name}'`;
    await this.#recorder.note({ ending: "model_unreachable", status: 503, message: detail });
    if (reply.hasBegun) reply.fail({ status: 503, message: detail });
    else reply.json(503, JSON.stringify({ detail }));
  }

  async #turnAway({ message, pause }: PausedError): Promise<void> {
    const { reply } = this.request;
    await this.#recorder.note(PAUSED);
    const headers = { "retry-after": String(pause.retry_after_seconds), "x-agl-paused": "true" };
    if (reply.hasBegun) reply.fail({ status: 429, message });
    else reply.json(429, JSON.stringify({ error: message, reason: pause.reason }), headers);
  }

  /** As on a full disk. An answer that is not on record is not given, and a stream may have begun. */
  async #giveUp(err: unknown): Promise<void> {
    const { rollout, reply } = this.request;
    const [status, message] = [err instanceof StoreError ? 503 : 500, "The call could not be recorded"];
    this.context.log.error({ err, rollout_id: rollout.id }, "A model call could not be recorded");
    await this.#recorder.note({ ending: "call_not_recorded", status, message });
    reply.fail({ status, message });
  }
}

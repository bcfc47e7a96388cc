// Who is at fault for a call that got no whole answer, where its answer alone does not say.

import { isForRun } from "../schemas/model.js";
import { addControl } from "../scoring/activity.js";
import { type Control, isModelFault } from "../scoring/calls.js";
import { type PlacedCall, withSilenceJudged } from "../scoring/open-failures.js";
import { isTruncated } from "./call-failures.js";
import type { CallContext } from "./context.js";
import type { ControlResult, Suspect } from "./controls.js";
import type { TryResult } from "./exchange.js";
import type { ServerHealth } from "./outages.js";
import type { Conclusion, Recorder } from "./recorder.js";
import { outputLimitOf } from "./request.js";
import type { CallRequest } from "./upstream-request.js";

/** An agent that leaves sooner has not waited for the server. */
const SILENCE_MS_MIN = 250;
/** A control call that takes longer may have been answered by a server that had only just come back. */
const SLOW_CONTROL_MS = 1500;

const JUST_BACK: Conclusion = {
  ending: "model_stalled",
  status: 200,
  message: "It had been silent to a control call too",
};

export class Blame {
  /** A control call has been answered since this call first failed. */
  #isServerUp = false;

  constructor(
    private readonly context: CallContext,
    private readonly request: CallRequest,
    private readonly recorder: Recorder,
  ) {}

  get health(): ServerHealth {
    const { run, model } = this.request;
    return this.context.healths.of(run, this.recorder.serverName, model.isRolloutsOwn);
  }

  /** Undefined where no control call can be made. */
  get #suspect(): Suspect | undefined {
    const { request, recorder } = this;
    const { control: form, purpose } = recorder.prepared.operation;
    const canControl =
      form && purpose === "generation" && isForRun(request.rules) && !recorder.prepared.labels.isSide;
    return canControl && !request.model.isRolloutsOwn
      ? { request, form, prepared: recorder.prepared, endpoint: recorder.server.endpoint }
      : undefined;
  }

  /** With no control call to make, a request can be blamed only if the rollout has had an answer to another. */
  get hadAnswer(): boolean {
    return this.request.rollout.activity().answeredAtMs !== undefined;
  }

  /** Gives the last try of a call its true ending. */
  async judge(result: TryResult): Promise<TryResult> {
    if (result.ending === "whole") return this.#isJudgeCutOff(result) ? cutOff(result) : result;
    const suspect = this.#suspect;
    if (!suspect) {
      const isInDoubt = result.isUnknown && (this.request.model.isRolloutsOwn || !this.hadAnswer);
      return isInDoubt ? { ...result, ending: "model_error" } : result;
    }
    if (!result.isUnknown && !this.#mayBeOutputLimit(result, suspect)) return result;
    const { failure } = await this.#note("refusal", suspect, await this.context.controls.ask(suspect));
    if (!failure) return result;
    return { ...result, ending: isModelFault(failure.ending) ? failure.ending : "model_error" };
  }

  /** Before another try. It begins an outage if the server answers nobody. */
  async checkServer({ status, ending }: TryResult): Promise<void> {
    const [suspect, { health }] = [this.#suspect, this];
    const isSuspect = status >= 500 && (!this.#isServerUp || ending === "model_unreachable");
    if (!suspect || !isSuspect || !health.hasAnswered || health.outage) return;
    this.#isServerUp = !(await this.#note("outage", suspect, await this.context.controls.ask(suspect)))
      .failure;
  }

  /** For a call that its agent has left, once it is cancelled and on record. */
  async judgeSilence(call: PlacedCall): Promise<void> {
    const [suspect, { request }] = [this.#suspect, this];
    if (!suspect || request.isFromScript || call.last.silent_ms < SILENCE_MS_MIN || this.#isMoot()) return;
    const [{ controls }, { health }] = [this.context, this];
    const silentSince = performance.now() - call.last.silent_ms;
    let result = await controls.ask(suspect);
    if (!result.failure && result.waitedMs > SLOW_CONTROL_MS) {
      const second = await controls.ask(suspect);
      if (second.waitedMs < result.waitedMs / 2) health.downAt = performance.now() - second.waitedMs;
      result = second;
    }
    if (!result.failure && health.downAt > silentSince) result = { ...result, failure: JUST_BACK };
    if (result.failure) request.rollout.owe(call.last.silent_ms);
    await this.#note("silence", suspect, result, call);
  }

  async #note(
    about: Control["about"],
    suspect: Suspect,
    result: ControlResult,
    silent?: PlacedCall,
  ): Promise<ControlResult> {
    const { failure } = result;
    this.health.noteControl(result, () => this.context.controls.ask(suspect));
    await this.request.rollout.amend((activity) => {
      addControl(activity, { about, is_answered: !failure, message: failure?.message ?? "" });
      if (silent) activity.failures = withSilenceJudged(activity.failures, silent, !failure);
    });
    return result;
  }

  /** No conversation would fit beside an output limit that is above the server's whole context. */
  #mayBeOutputLimit({ ending }: TryResult, suspect: Suspect): boolean {
    return (
      ending === "context_overflow" &&
      outputLimitOf(suspect.prepared) !== undefined &&
      !this.context.controls.firstCall(suspect)?.wasAnswered
    );
  }

  /** A judge that is asked for a single token has given all that was wanted. */
  #isJudgeCutOff({ response }: TryResult): boolean {
    return (
      this.request.isFromScript &&
      isTruncated(this.recorder.prepared.api, response) &&
      outputLimitOf(this.recorder.prepared) !== 1
    );
  }

  /** Reins itself has stopped the agent, or a trainer has paused the server. */
  #isMoot(): boolean {
    const { store, gate, isClosing } = this.context;
    const { rollout, run, model } = this.request;
    const isStopped = store.rollouts.head(rollout.id)?.is_cancelling || store.runs.get(run)?.stop;
    const isPaused = model.url === undefined && gate.state.paused;
    return Boolean(isClosing || isStopped || isPaused || rollout.activity().cap);
  }
}

const cutOff = (result: TryResult): TryResult => ({
  ...result,
  ending: "model_cut_short",
  message: "Its answer reached its limit of tokens",
});

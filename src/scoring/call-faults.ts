// What a rollout's model calls say of who is at fault.
import type { OutcomeJson } from "../tree/outcome.js";
import { type CallEvidence, isModelFault, type LastCall } from "./calls.js";
import type { StepEvidence } from "./evidence.js";
import { isAmong, REQUEST_FAULTS, type Reason } from "./reasons.js";

/** An agent that gives up on a call sooner has not met a stall, however short its own life. */
const SILENCE_MS_MIN = 1000;
/** Of an agent's time. More than this spent in Reins's own queue could have caused its timeout. */
const HELD_SHARE_MAX = 0.1;

export function modelFaultOf(
  { outcome, check, extended_ms }: StepEvidence,
  { failed, judge_failed, cap, held_ms }: CallEvidence,
): Reason | undefined {
  // An agent that is stopped for a cap leaves its other calls unfinished.
  const fault = faultOfCall(failed, cap ? null : outcome);
  if (fault) return fault;
  const isShortChanged = held_ms - extended_ms > HELD_SHARE_MAX * (outcome?.duration_ms ?? 0);
  if (outcome?.cause === "timeout" && isShortChanged) return "model_held";
  return faultOfCall(judge_failed, check?.outcome ?? outcome) && "judge_failed";
}

/** A call is still `abandoned` only if no control call has judged its silence. */
function faultOfCall(call: LastCall | null, caller: OutcomeJson | null): Reason | undefined {
  if (!call) return undefined;
  if (isModelFault(call.ending)) return call.ending;
  const isLong = call.silent_ms > (caller?.duration_ms ?? Infinity) / 2;
  const hasWaited = caller?.cause === "timeout" || call.silent_ms >= SILENCE_MS_MIN;
  return call.ending === "abandoned" && isLong && hasWaited ? "model_stalled" : undefined;
}

/** Why the server refused the agent's last request, if that was for what the request held. */
export function refusalOf({ main }: CallEvidence): Reason | undefined {
  const ending = main?.ending ?? null;
  return isAmong(REQUEST_FAULTS, ending) ? ending : undefined;
}

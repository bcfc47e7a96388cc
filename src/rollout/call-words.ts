import type { CallEvidence, LastCall } from "./calls.js";
import { isAmong, MODEL_FAULTS, REASON_WORDS, REQUEST_FAULTS, type Reason } from "./reasons.js";

const HINTS: Partial<Record<Reason, string>> = {
  model_key_refused: "; its key comes from REINS_MODEL_KEY",
  model_unreachable: "; is a model server at --model-url?",
};

/** What a rollout's calls add to its error, for people. */
export function callsWords(reason: Reason | null, { main, judge }: CallEvidence): string | null {
  if (reason === "max_calls" || reason === "max_tokens") return REASON_WORDS[reason];
  if (reason === "judge_failed") return REASON_WORDS[reason] + answerOf(judge);
  if (!isAmong(MODEL_FAULTS, reason) && !isAmong(REQUEST_FAULTS, reason)) return null;
  return REASON_WORDS[reason] + (main?.ending === reason ? answerOf(main) : "") + (HINTS[reason] ?? "");
}

function answerOf(call: LastCall | null): string {
  const status = call && call.http_status >= 300 && `its last model call failed with ${call.http_status}`;
  const answer = [status, call?.message].filter(Boolean).join(": ");
  return answer && ` (${answer})`;
}

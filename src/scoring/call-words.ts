import type { CallEvidence, LastCall } from "./calls.js";
import { isAmong, MODEL_FAULTS, REASON_WORDS, REQUEST_FAULTS, type Reason } from "./reasons.js";

const HINTS: Partial<Record<Reason, string>> = {
  model_key_refused: "; its key comes from REINS_MODEL_KEY",
  model_unreachable: "; is a model server at --model-url?",
  no_token_ids: "; use a server such as vLLM or SGLang, and --model-api chat if the agent speaks another API",
};

/** What a rollout's calls add to its error, for people. */
export function callsWords(
  reason: Reason | null,
  { main, failed, judge_failed }: CallEvidence,
): string | null {
  if (reason === "max_calls" || reason === "max_tokens") return REASON_WORDS[reason];
  if (reason === "judge_failed") return REASON_WORDS[reason] + answerOf(judge_failed);
  if (!isAmong(MODEL_FAULTS, reason) && !isAmong(REQUEST_FAULTS, reason)) return null;
  const call = [failed, main].find((each) => each?.ending === reason) ?? null;
  return REASON_WORDS[reason] + answerOf(call) + (HINTS[reason] ?? "");
}

function answerOf(call: LastCall | null): string {
  const status = call && call.http_status >= 300 && `a model call failed with ${call.http_status}`;
  const answer = [status, call?.message].filter(Boolean).join(": ");
  return answer && ` (${answer})`;
}

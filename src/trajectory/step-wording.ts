import type { CallStep, ToolCall } from "../schemas/steps.js";
import { counted, formatCount, formatDuration } from "../wording/figures.js";

const SOURCES = { agent: "", transcript: "", judge: "the judge", posted: "posted, not seen by the proxy" };
const USUAL_REASONS = ["stop", "end_turn", "tool_calls", "tool_use", "completed"];

/** Where a call's history comes from, unless that is the call before. */
export function branchInWords({ branch }: CallStep): string | undefined {
  if (!branch) return undefined;
  return branch.call === null
    ? "A new conversation"
    : `Goes on from call ${branch.call}, after ${counted(branch.messages, "earlier message")}`;
}

export const errorInWords = ({ http_status, error }: CallStep): string =>
  (http_status ?? 0) >= 300 ? `${http_status}: ${error}` : String(error);

export function figuresInWords(call: CallStep): string {
  const { prompt_tokens, completion_tokens, cached_tokens, finish_reason, latency_ms } = call;
  const cached = cached_tokens ? ` (${formatCount(cached_tokens)} cached)` : "";
  return [
    call.source !== "transcript" && `Call ${call.number}`,
    SOURCES[call.source],
    call.model,
    prompt_tokens !== null &&
      `${counted(prompt_tokens, "token")} in${cached}, ${formatCount(completion_tokens ?? 0)} out`,
    finish_reason && !USUAL_REASONS.includes(finish_reason.toLowerCase()) && `ended with ${finish_reason}`,
    latency_ms !== null && formatDuration(latency_ms),
  ]
    .filter(Boolean)
    .join(" · ");
}

const CALL_LENGTH_MAX = 120;

export function callInWords({ name, arguments: given }: ToolCall): string {
  const words = `${name} ${given.slice(0, 2 * CALL_LENGTH_MAX)}`.replace(/\s+/g, " ").trim();
  return words.length > CALL_LENGTH_MAX ? `${words.slice(0, CALL_LENGTH_MAX).toWellFormed()}…` : words;
}

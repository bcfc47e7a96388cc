import type { CallEvidence } from "../scoring/calls.js";
import type { Report } from "../scoring/report.js";
import { usageIn } from "../scoring/usage.js";
import type { Run } from "../store/runs.js";

/** Adds to a report's details what its calls used, and any warnings about them. */
export function withCalls(report: Report, evidence: CallEvidence, { rules, regrades }: Run): Report {
  const { calls, truncated_calls, refused_calls, policy_versions, longest_call_tokens } = evidence;
  const hasModel = rules.model !== undefined && regrades === null;
  const isScored = report.fault !== "infrastructure";
  const warnings = [
    ...(report.details.warnings ?? []),
    hasModel &&
      isScored &&
      calls === 0 &&
      "made no model call through the proxy; does the agent use OPENAI_BASE_URL?",
    isScored &&
      evidence.calls_without_token_ids > 0 &&
      "got no token ids for some calls, which cannot be trained on; an agent that does not speak chat completions needs --model-api chat, and llama.cpp needs --model-server",
  ].filter((warning) => warning !== false);
  const details = {
    ...report.details,
    ...((hasModel || calls > 0) && { calls, ...usageIn(evidence) }),
    ...(evidence.merging.samples > 0 && { merging: evidence.merging }),
    ...(policy_versions && { policy_version: policy_versions[0], end_policy_version: policy_versions[1] }),
    ...(rules.job !== undefined && calls > 0 && { longest_call_tokens }),
    ...(evidence.controls.length > 0 && { controls: evidence.controls }),
    ...(truncated_calls > 0 && { truncated_calls }),
    ...(refused_calls > 0 && { refused_calls }),
    ...(warnings.length > 0 && { warnings }),
  };
  return Object.assign(report, { details });
}

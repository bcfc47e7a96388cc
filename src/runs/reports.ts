import type { CallEvidence } from "../rollout/calls.js";
import type { ReportAnswer } from "../rollout/claim.js";
import type { Testimony } from "../rollout/evidence.js";
import { type Report, reportOf } from "../rollout/report.js";
import type { Run } from "../store/runs.js";
import type { Store } from "../store/store.js";
import { afterEnding } from "./retries.js";

/** Where every controller's report is judged, and its run's rules applied. Only inside a write. */
export function takeReport(
  store: Store,
  id: string,
  token: string,
  testimony: Testimony,
  calls: CallEvidence,
): ReportAnswer {
  const head = store.rollouts.head(id);
  const run = head && store.runs.get(head.run);
  if (!head || !run) return { result: "gone", has_reward: false };
  const report = withCalls(reportOf(testimony, calls), calls, run);
  const result = store.claims.finish(id, token, report);
  if (result === "accepted") afterEnding(store, run, head, report);
  const { state, error, reward } = report;
  return { result, has_reward: (reward ?? calls.reward) !== null, verdict: { state, error } };
}

/** Ends the rollouts whose controllers have fallen silent, and returns their ids. Only inside a write. */
export function expireLeases(store: Store): string[] {
  return store.claims.expire().map(({ head, report }) => {
    const run = store.runs.get(head.run);
    if (run) afterEnding(store, run, head, report);
    return head.id;
  });
}

function withCalls(report: Report, evidence: CallEvidence, { rules, regrades }: Run): Report {
  const { calls, prompt_tokens, completion_tokens, truncated_calls, refused_calls } = evidence;
  const hasModel = rules.model !== undefined && regrades === null;
  const isScored = report.fault !== "infrastructure";
  const warnings = [
    report.details.warnings ?? [],
    hasModel &&
      isScored &&
      calls === 0 &&
      "made no model call through the proxy; does the agent use OPENAI_BASE_URL?",
    evidence.calls_without_token_ids > 0 &&
      "got no token ids from the model server, so it cannot be trained on; an agent that does not speak chat completions needs --model-api chat",
    report.rewards !== null &&
      report.reward === null &&
      "has several rewards, and --reward-key names none of them",
  ]
    .flat()
    .filter(Boolean);
  const details = {
    ...report.details,
    ...((hasModel || calls > 0) && { calls, prompt_tokens, completion_tokens }),
    ...(evidence.merging.samples > 0 && { merging: evidence.merging }),
    ...(truncated_calls > 0 && { truncated_calls }),
    ...(refused_calls > 0 && { refused_calls }),
    ...(warnings.length > 0 && { warnings }),
  };
  return Object.assign(report, { details });
}

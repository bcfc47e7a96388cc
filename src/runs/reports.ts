import { isWorthKeeping } from "../recipe/keeping.js";
import type { ReportAnswer } from "../schemas/claim.js";
import type { CallEvidence } from "../scoring/calls.js";
import type { ControllerReport } from "../scoring/evidence.js";
import { reportOf } from "../scoring/report.js";
import type { Store } from "../store/store.js";
import { withCalls } from "./call-details.js";
import { afterEnding } from "./retries.js";

/** Where every controller's report is judged, and its run's rules applied. Only inside a write. */
export function takeReport(
  store: Store,
  id: string,
  token: string,
  reported: ControllerReport,
  calls: CallEvidence,
): ReportAnswer {
  const head = store.rollouts.head(id);
  const run = head && store.runs.get(head.run);
  if (!head || !run) return { result: "gone", has_reward: false };
  const report = withCalls(reportOf(reported, calls), calls, run);
  if ("held_workdir" in reported && isWorthKeeping(report)) report.details.workdir = reported.held_workdir;
  const result = store.claims.finish(id, token, report);
  if (result === "accepted") afterEnding(store, run, head, report);
  const { state, error, reward } = report;
  return { result, has_reward: (reward ?? calls.reward) !== null, verdict: { state, error, reward } };
}

/** Ends the rollouts whose controllers have fallen silent, and returns their ids. Only inside a write. */
export function expireLeases(store: Store): string[] {
  return store.claims.expire().map(({ head, report }) => {
    const run = store.runs.get(head.run);
    if (run) afterEnding(store, run, head, report);
    return head.id;
  });
}

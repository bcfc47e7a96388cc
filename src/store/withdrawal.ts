import type { Reason } from "../scoring/reasons.js";
import type { Report } from "../scoring/report.js";
import type { RolloutHead } from "./rows.js";
import type { Store } from "./store.js";

/** Leaves a failed rollout with no score, once others have shown that its agent was not at fault. */
export function withdrawScore(
  { database, scores }: Store,
  head: RolloutHead,
  report: Report,
  reason: Reason,
): void {
  const withdrawn: Report = {
    ...report,
    fault: "infrastructure",
    reason,
    reward: null,
    rewards: null,
    score: null,
  };
  scores.count(head, report, -1);
  scores.count(head, withdrawn, 1);
  database.run(
    "UPDATE rollouts SET fault = 'infrastructure', reason = ?, reward = NULL, score = NULL WHERE seq = ?",
    reason,
    head.seq,
  );
  database.run("UPDATE reports SET report = ? WHERE rollout = ?", JSON.stringify(withdrawn), head.seq);
}

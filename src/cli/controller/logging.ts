import type { Logger } from "pino";
import type { RemoteObserver } from "../../controller/remote/queue.js";
import { NO_CALLS } from "../../scoring/calls.js";
import { reportOf } from "../../scoring/report.js";

const STDERR_LINES_MAX = 10;

/** A trainer deletes each rollout at once, so this log is where a failure can still be read. */
export function loggingObserver(log: Logger): Required<RemoteObserver> {
  let unrewarded = 0;
  return {
    onTrouble: (message, rollout_id) => log.warn({ rollout_id }, message),
    onReported(rollout_id, report, verdict) {
      const { outcome, stderr_tail, stderr_file, details } = report;
      const { state, error } = verdict ?? reportOf(report, NO_CALLS);
      const facts = {
        rollout_id,
        duration_ms: outcome?.duration_ms,
        leftovers: outcome?.leftovers || undefined,
      };
      if (state === "succeeded")
        return log.info({ ...facts, warnings: details.warnings }, "Rollout succeeded");
      const stderr = stderr_tail.trimEnd().split("\n").slice(-STDERR_LINES_MAX).join("\n");
      log.warn({ ...facts, stderr, stderr_file }, `Rollout failed: ${error}`);
    },
    onUnrewarded({ id }) {
      unrewarded++;
      log.warn({ rollout_id: id, unrewarded }, `Rollout succeeded without a reward (${unrewarded} so far)`);
    },
  };
}

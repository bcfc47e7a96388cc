import { SCRIPT_NAMES } from "../recipe/recipe.js";
import type { LogName } from "../schemas/logs.js";
import type { Evidence } from "../scoring/evidence.js";
import type { CappedLog } from "../store/capped-log.js";

/** Puts what a rollout's logs tell into its evidence, and returns their sizes. */
export function closeLogs(
  logs: ReadonlyMap<LogName, CappedLog>,
  evidence: Evidence,
  warnings: string[],
  emptyFile: string,
): { sizes: number[]; takenBytes: number } {
  const totals = { sizes: [] as number[], takenBytes: 0 };
  for (const [name, log] of logs) {
    log.close();
    if (log.hasFile) totals.sizes.push(log.bytes);
    totals.takenBytes += log.takenBytes;
    if (log.failure)
      evidence.infrastructure_fault ??= {
        reason: "disk_full",
        message: `could not write its ${name} log: ${log.failure.message}`,
      };
    if (log.isTruncated) {
      warnings.push(`its ${name} log reached the cap, and the middle is left out`);
      evidence.details.capped_logs = [
        ...((evidence.details.capped_logs as string[] | undefined) ?? []),
        name,
      ];
    }
    if (name === "diff") evidence.details.diff_bytes = log.bytes;
    if (name === "stdout" || name === "stderr") {
      evidence[`${name}_tail`] = log.tail;
      evidence[`${name}_file`] = log.hasFile ? log.path : emptyFile;
    } else if (SCRIPT_NAMES.some((script) => script === name) && log.tail) {
      evidence.details[`${name}_tail`] = log.tail;
    }
  }
  return totals;
}

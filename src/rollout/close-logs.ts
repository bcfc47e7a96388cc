import type { LogName } from "../schemas/logs.js";
import type { CappedLog } from "../store/capped-log.js";
import type { Recorder } from "./recorder.js";

/** Puts what a rollout's logs tell into its evidence, and returns their sizes. */
export function closeLogs(
  logs: ReadonlyMap<LogName, CappedLog>,
  recorder: Recorder,
  emptyFile: string,
): { sizes: number[]; takenBytes: number } {
  const { evidence } = recorder;
  const totals = { sizes: [] as number[], takenBytes: 0 };
  for (const [name, log] of logs) {
    log.close();
    if (log.hasFile) totals.sizes.push(log.bytes);
    totals.takenBytes += log.takenBytes;
    if (log.failure) recorder.blame("disk_full", `could not write its ${name} log: ${log.failure.message}`);
    if (log.isTruncated && name !== "changes") {
      recorder.warn(`its ${name} log reached the cap, and the middle is left out`);
      evidence.details.capped_logs = [...(evidence.details.capped_logs ?? []), name];
    }
    if (name === "diff") evidence.details.diff_bytes = log.bytes;
    else if (name === "stdout" || name === "stderr") {
      evidence[`${name}_tail`] = log.tail;
      evidence[`${name}_file`] = log.hasFile ? log.path : emptyFile;
    } else if ((name === "setup" || name === "check" || name === "teardown") && log.tail) {
      evidence.details[`${name}_tail`] = log.tail;
    }
  }
  return totals;
}

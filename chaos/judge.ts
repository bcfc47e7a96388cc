import type { Report } from "../src/scoring/report.js";

export interface Task {
  kind: string;
  /** Its reward, or its exit code. */
  number: number;
  isQueued: boolean;
  isCancelled: boolean;
}

export interface Evidence {
  task: Task;
  /** The agent's own lines: `start`, then how it was about to end. */
  records: readonly string[];
  report: Report | undefined;
  /** What the trainer read when the rollout first appeared to have ended. */
  firstSeenState: string | undefined;
  hasLostEvent: boolean;
  /** Done to the controller that claimed it. */
  faults: ReadonlySet<string>;
}

/** Which promise one rollout's story breaks, if any. */
export function violationIn(evidence: Evidence): string | undefined {
  const { task, records, report, firstSeenState, hasLostEvent } = evidence;
  if (records.filter((record) => record === "start").length > 1) return "double launch";
  if (!report) return "never finished";
  if (hasLostEvent || report.state !== firstSeenState) return "acknowledged write lost";
  if (task.kind.startsWith("ask") && report.score !== null && report.score !== task.number)
    return "a 0 that Reins caused";
  return isTrue(report, evidence) ? undefined : "false outcome";
}

function isTrue({ state, outcome, reward, fault }: Report, { task, records, faults }: Evidence): boolean {
  if (!outcome || (fault === "infrastructure" && reward !== null)) return false;
  const { cause, exit_code, signal, duration_ms } = outcome;
  if (state === "succeeded") {
    return (
      cause === "exit" &&
      records.includes("exit 0") &&
      reward === (/^(succeed|ask)/.test(task.kind) ? task.number : null)
    );
  }
  // A controller or keeper that died may have left the cause on record without the exit.
  const wasDisturbed = fault === "infrastructure" && (faults.size > 0 || task.kind.startsWith("ask"));
  switch (cause) {
    case "exit":
      if (wasDisturbed && exit_code === null) return records.some((record) => record.startsWith("exit"));
      return records.includes(`exit ${exit_code}`) && (exit_code !== 0 || wasDisturbed);
    case "signal":
      return records.includes(`signal ${signal ?? (wasDisturbed ? "SIGKILL" : "")}`);
    case "timeout":
      return task.kind.startsWith("hang") && (duration_ms === null || duration_ms >= 999);
    case "cancelled":
      return task.isCancelled;
    case "shutdown":
      return faults.has("controller terminated");
    case "spawn-failed":
      return wasDisturbed && records.length === 0;
    case "lost":
      return wasDisturbed;
    default:
      return false;
  }
}

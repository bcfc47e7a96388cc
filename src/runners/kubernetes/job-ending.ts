import type { Fault } from "../../rollout/report.js";
import type { Cause } from "../../tree/outcome.js";
import type { JobView } from "./job-view.js";
import { type ContainerStatus, conditionOf, type Pod, type Termination } from "./objects.js";

/** Every pod passes through these. */
const ORDINARY_WAITS = ["ContainerCreating", "PodInitializing"];
/** The container's program was never run. */
const START_ERRORS = ["StartError", "ContainerCannotRun"];

export interface Ending {
  cause: Cause;
  error: string | null;
  fault: Fault | null;
}

export const DISAPPEARED: Ending = { cause: "lost", error: "Job disappeared", fault: "infrastructure" };

const failure = (cause: Cause, fault: Fault, reason = "Unknown", message = ""): Ending => ({
  cause,
  fault,
  error: `Job failed: ${reason}${message && ` — ${message}`}`,
});

const statusesOf = (pod: Pod | undefined): ContainerStatus[] => [
  ...(pod?.status?.containerStatuses ?? []),
  ...(pod?.status?.initContainerStatuses ?? []),
];

/** The container that decided the pod's fate: one that ran out of memory, else one that failed, else the first. */
export function decidingContainer(
  pod: Pod | undefined,
): { name: string; termination?: Termination } | undefined {
  const containers = statusesOf(pod).map(({ name, state }) => ({ name, termination: state?.terminated }));
  return (
    containers.find(({ termination }) => termination?.reason === "OOMKilled") ??
    containers.find(({ termination }) => termination && termination.exitCode !== 0) ??
    containers[0]
  );
}

/** Why a Job's pod is not running yet, if there is more to that than time. */
export function waitingReason({ pod, refusal }: JobView): string | undefined {
  if (!pod) return refusal && `FailedCreate — ${refusal}`;
  const waits = statusesOf(pod).map(({ state }) => state?.waiting);
  const { reason, message } =
    conditionOf(pod, "PodScheduled", "False") ??
    waits.find((wait) => wait?.reason && !ORDINARY_WAITS.includes(wait.reason)) ??
    {};
  return reason && [reason, message].filter(Boolean).join(" — ");
}

/** Whether the Job's fate is fixed. `FailureTarget` comes first, and `Failed` only once the pod has stopped. */
export const isDecided = ({ job, isJobGone }: JobView): boolean =>
  isJobGone ||
  job?.metadata.deletionTimestamp !== undefined ||
  FINAL_CONDITIONS.some((type) => conditionOf(job, type));

const FINAL_CONDITIONS = ["Complete", "Failed", "FailureTarget"];

/** The real reason. The Job only ever says that its limit of failures was reached; its pod knows why. */
export function endingOf({ job, pod }: JobView, lastWait: string | undefined, hasRun: boolean): Ending {
  if (conditionOf(job, "Complete")) return { cause: "exit", error: null, fault: null };
  const verdict = conditionOf(job, "Failed") ?? conditionOf(job, "FailureTarget");
  if (!verdict) return DISAPPEARED;
  if (verdict.reason === "DeadlineExceeded") {
    if (hasRun) return failure("timeout", "agent", verdict.reason, verdict.message);
    return failure(
      "timeout",
      "infrastructure",
      verdict.reason,
      `its pod never ran${lastWait ? `: ${lastWait}` : ""}`,
    );
  }

  const { name, termination } = decidingContainer(pod) ?? {};
  const { reason, message } = pod?.status?.reason ? pod.status : (conditionOf(pod, "DisruptionTarget") ?? {});
  if (reason === "DeadlineExceeded") return failure("timeout", "agent", reason, message);
  if (reason) return failure("lost", "infrastructure", reason, message);
  if (termination?.reason === "OOMKilled") {
    return failure("memory", "agent", termination.reason, `container ${name} ran out of memory`);
  }
  if (termination && START_ERRORS.includes(termination.reason ?? "")) {
    return failure("spawn-failed", "infrastructure", termination.reason, termination.message);
  }
  if (pod?.metadata.deletionTimestamp || !termination) {
    return failure("lost", "infrastructure", verdict.reason, "its pod was deleted or lost");
  }
  return failure(
    "exit",
    "agent",
    verdict.reason,
    `container ${name} exited with code ${termination.exitCode}`,
  );
}

/** Whether any of the pod's own containers is running or has run. */
export const hasStarted = (pod: Pod | undefined): boolean =>
  pod?.status?.phase === "Running" ||
  (pod?.status?.containerStatuses ?? []).some(({ state }) => state?.running ?? state?.terminated?.startedAt);

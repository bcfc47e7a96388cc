import {
  type Condition,
  conditionOf,
  type Job,
  ORDINARY_WAITS,
  type Pod,
  statusesOf,
  type Termination,
  waitOf,
} from "../../kubernetes/objects.js";
import type { Evidence, StepEvidence } from "../../scoring/evidence.js";
import type { InfrastructureFault } from "../../scoring/reasons.js";
import type { Cause } from "../../tree/outcome.js";
import type { JobView } from "./job-view.js";

/** The container's program was never run. */
const START_ERRORS = ["StartError", "ContainerCannotRun"];

/** The Job controller's own words. */
const DEADLINE_MESSAGE = "Job was active longer than specified deadline";

export interface Ending
  extends Partial<Pick<Evidence, "infrastructure_fault"> & Pick<StepEvidence, "failure">> {
  cause: Cause;
}

export const infrastructureEnding = (cause: Cause, reason: InfrastructureFault, message: string): Ending => ({
  cause,
  infrastructure_fault: { reason, message },
});

export const DISAPPEARED = infrastructureEnding("lost", "agent_lost", "Job disappeared");

const words = (reason = "Unknown", message = ""): string =>
  `Job failed: ${reason}${message && ` — ${message}`}`;

const failed = (cause: "exit" | "timeout" | "memory", message: string): Ending => ({
  cause,
  failure: { reason: `agent_${cause}`, message },
});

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
  const { reason, message } = waitOf(pod);
  return reason && !ORDINARY_WAITS.includes(reason)
    ? [reason, message].filter(Boolean).join(" — ")
    : undefined;
}

/** Whether the Job's fate is fixed. `FailureTarget` comes first, and `Failed` only once the pod has stopped. */
export const isDecided = ({ job, isJobGone }: JobView): boolean =>
  isJobGone ||
  job?.metadata.deletionTimestamp !== undefined ||
  FINAL_CONDITIONS.some((type) => conditionOf(job, type));

const FINAL_CONDITIONS = ["Complete", "Failed", "FailureTarget"];

const isPastDeadline = (job: Job | undefined, { lastTransitionTime = "" }: Condition): boolean =>
  Date.parse(lastTransitionTime) - Date.parse(job?.status?.startTime ?? "") >=
  1000 * Number(job?.spec?.activeDeadlineSeconds);

/** The real reason. The Job only ever says that its limit of failures was reached; its pod knows why. */
export function endingOf({ job, pod }: JobView, lastWait: string | undefined, hasRun: boolean): Ending {
  if (conditionOf(job, "Complete")) return { cause: "exit" };
  const condition = conditionOf(job, "Failed") ?? conditionOf(job, "FailureTarget");
  if (!condition) return DISAPPEARED;
  const { reason, message } = pod?.status?.reason ? pod.status : (conditionOf(pod, "DisruptionTarget") ?? {});
  // At a deadline the Job controller deletes the pod, and then writes why. If that write meets a conflict, it
  // next finds only a failed pod, and blames the limit of failures.
  const wasDeletedLate = !reason && pod?.metadata.deletionTimestamp && isPastDeadline(job, condition);
  if (condition.reason === "DeadlineExceeded" || wasDeletedLate) {
    if (hasRun) return failed("timeout", words("DeadlineExceeded", DEADLINE_MESSAGE));
    const why = `its pod never ran${lastWait ? `: ${lastWait}` : ""}`;
    return infrastructureEnding("timeout", "agent_not_started", words("DeadlineExceeded", why));
  }

  const { name, termination } = decidingContainer(pod) ?? {};
  if (reason === "DeadlineExceeded")
    return hasRun
      ? failed("timeout", words(reason, message))
      : infrastructureEnding("timeout", "agent_not_started", words(reason, message));
  if (reason) return infrastructureEnding("lost", "agent_lost", words(reason, message));
  if (termination && START_ERRORS.includes(termination.reason ?? ""))
    return infrastructureEnding(
      "spawn-failed",
      "agent_not_started",
      words(termination.reason, termination.message),
    );
  const isOutOfMemory = termination?.reason === "OOMKilled";
  if (!termination || (pod?.metadata.deletionTimestamp && !isOutOfMemory))
    return infrastructureEnding("lost", "agent_lost", words(condition.reason, "its pod was deleted or lost"));

  const cause = isOutOfMemory ? "memory" : "exit";
  const how = isOutOfMemory
    ? words(termination.reason, `container ${name} ran out of memory`)
    : words(condition.reason, `container ${name} exited with code ${termination.exitCode}`);
  // An init container is the Job's setup.
  const isSetup = pod?.status?.initContainerStatuses?.some((container) => container.name === name);
  return isSetup ? infrastructureEnding(cause, "setup_failed", how) : failed(cause, how);
}

/** Whether any of the pod's own containers is running or has run. */
export const hasStarted = (pod: Pod | undefined): boolean =>
  pod?.status?.phase === "Running" ||
  (pod?.status?.containerStatuses ?? []).some(({ state }) => state?.running ?? state?.terminated?.startedAt);

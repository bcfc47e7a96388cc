import type { Api } from "../../kubernetes/api.js";
import type { Pod } from "../../kubernetes/objects.js";
import { TAIL_BYTES } from "../../schemas/logs.js";
import { type Evidence, evidenceOfStep } from "../../scoring/evidence.js";
import { outcomeToJson, unmeasuredOutcome } from "../../tree/outcome.js";
import { decidingContainer, type Ending, hasStarted } from "./job-ending.js";
import type { JobView } from "./job-view.js";

const LOG_WAIT_MS = 5000;
/** The byte limit cuts from the start of these lines, so it is far above the tail's length. */
const LOG_QUERY = { tailLines: 100, limitBytes: 1024 * 1024 };

/** The end of the deciding container's log, or what its status kept of it if its node does not answer. */
export async function readLogTail(api: Api, pod: Pod | undefined): Promise<string> {
  const container = decidingContainer(pod);
  if (!pod || !(container?.termination || hasStarted(pod))) return "";
  const query = { ...LOG_QUERY, container: container?.name };
  const log = await api
    .text({ resource: "pods", name: `${pod.metadata.name}/log`, query }, LOG_WAIT_MS)
    .catch(() => "");
  return (log || container?.termination?.message || "").slice(-TAIL_BYTES).replace(/^\p{Surrogate}/u, "");
}

export function evidenceOf(
  view: JobView,
  { cause, infrastructure_fault = null, failure = null }: Ending,
  log: string,
  isClean: boolean,
): Evidence {
  const hasFailed = (infrastructure_fault ?? failure) !== null;
  const { exitCode = null, startedAt = "", finishedAt = "" } = decidingContainer(view.pod)?.termination ?? {};
  const durationMs = Date.parse(finishedAt) - Date.parse(startedAt);
  const outcome = {
    ...unmeasuredOutcome(cause, isClean),
    // A Job that is complete has succeeded, even if its pod has been removed since.
    exitCode: cause === "exit" && !hasFailed ? 0 : exitCode,
    durationMs: durationMs >= 0 ? durationMs : null,
  };
  return {
    ...evidenceOfStep({ outcome: outcomeToJson(outcome), failure }),
    infrastructure_fault,
    is_clean: isClean,
    // Kubernetes keeps a container's two streams as one log.
    stdout_tail: log,
    stderr_tail: hasFailed ? log : "",
    details: view.job ? { job: view.name, pod: view.pod?.metadata.name ?? null } : {},
  };
}

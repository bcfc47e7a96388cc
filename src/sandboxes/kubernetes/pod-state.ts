// What a pod's status means for each sandbox in it.
import { conditionOf, hasEnded, type Pod, waitOf } from "../../kubernetes/objects.js";
import type { Loss } from "../engine.js";
import { containerAt, isOwnContainer } from "./manifest.js";

/** A kubelet gives one reason for every eviction. Only these words tell that the pod passed its own limit. */
const OWN_DISK_LIMIT = /exceed(s the total limit|ed its local ephemeral storage limit)/;

/** The exit code of a container that got SIGKILL. */
const KILLED = 137;

export type PodState =
  | { is: "waiting"; reason?: string; message?: string }
  | { is: "running" }
  /** Unless `isEmpty`, the pod's processes may not have ended yet. `isTakenAway` is the cluster's own doing. */
  | { is: "over"; loss: Loss; lastWords: string; isEmpty: boolean; isTakenAway?: boolean };

export const GONE: PodState = {
  is: "over",
  loss: { message: "its pod was deleted" },
  lastWords: "",
  isEmpty: true,
};

export const lastWordsIn = (state: PodState): string =>
  state.is === "over" ? state.lastWords || state.loss.message : "";

export function stateOf(pod: Pod, index = 0): PodState {
  const own = pod.status?.containerStatuses?.filter(({ name }) => isOwnContainer(name)) ?? [];
  const { running, terminated } = own.find(({ name }) => name === containerAt(index))?.state ?? {};
  const isEmpty = hasEnded(pod) || (own.length > 0 && own.every(({ state }) => state?.terminated));
  const over = (loss: Loss, isTakenAway = false): PodState => ({
    is: "over",
    loss,
    isTakenAway,
    lastWords: terminated?.message ?? "",
    isEmpty,
  });
  const disruption = conditionOf(pod, "DisruptionTarget");
  const { reason, message = "" } = pod.status?.reason ? pod.status : (disruption ?? {});
  if (terminated?.reason === "OOMKilled")
    return over({ limit: "memory", message: "its pod ran out of memory" });
  if (reason === "Evicted" && !disruption && OWN_DISK_LIMIT.test(message))
    return over({ limit: "disk", message: "its pod wrote more than it may" });
  // A disruption that is only announced may yet be called off.
  const isLeaving = isEmpty || terminated !== undefined || pod.metadata.deletionTimestamp !== undefined;
  if (reason && isLeaving) return over({ message: `its pod was lost: ${reason} — ${message}` }, true);
  if (pod.metadata.deletionTimestamp) return over({ message: "its pod was deleted" });
  // A kubelet tells that it has killed a container before it tells why, so the pod's own end is then awaited.
  if (hasEnded(pod) || (terminated && terminated.exitCode !== KILLED))
    return over({ message: `its pod ended with ${terminated?.reason ?? pod.status?.phase}` });
  return running || terminated ? { is: "running" } : { is: "waiting", ...waitOf(pod) };
}

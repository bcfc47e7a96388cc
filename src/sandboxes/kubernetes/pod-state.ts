// What a pod's status means for its sandbox.
import { conditionOf, hasEnded, type Pod, waitOf } from "../../kubernetes/objects.js";
import type { Loss } from "../engine.js";
import { CONTAINER } from "./manifest.js";

/** A kubelet gives one reason for every eviction. Only these words tell that the pod passed its own limit. */
const OWN_DISK_LIMIT = /exceed(s the total limit|ed its local ephemeral storage limit)/;

export type PodState =
  | { is: "waiting"; reason?: string; message?: string }
  | { is: "running" }
  /** Unless `isEmpty`, its processes may not have ended yet. */
  | { is: "over"; loss: Loss; lastWords: string; isEmpty: boolean };

export const GONE: PodState = {
  is: "over",
  loss: { message: "its pod was deleted" },
  lastWords: "",
  isEmpty: true,
};

export function stateOf(pod: Pod): PodState {
  const { running, terminated } =
    pod.status?.containerStatuses?.find(({ name }) => name === CONTAINER)?.state ?? {};
  const isEmpty = terminated !== undefined || hasEnded(pod);
  const over = (loss: Loss): PodState => ({
    is: "over",
    loss,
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
  const isLeaving = isEmpty || pod.metadata.deletionTimestamp !== undefined;
  if (reason && isLeaving) return over({ message: `its pod was lost: ${reason} — ${message}` });
  if (pod.metadata.deletionTimestamp) return over({ message: "its pod was deleted" });
  // A kubelet tells of an evicted container's end before it tells why, so the pod's own end is awaited.
  if (hasEnded(pod))
    return over({ message: `its pod ended with ${terminated?.reason ?? pod.status?.phase}` });
  return running || terminated ? { is: "running" } : { is: "waiting", ...waitOf(pod) };
}

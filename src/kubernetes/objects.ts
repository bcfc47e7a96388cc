// The parts of Kubernetes objects that are read or set here. Every other field passes through untouched.

export interface Metadata {
  name?: string;
  namespace?: string;
  uid?: string;
  resourceVersion?: string;
  deletionTimestamp?: string;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
}

export interface Condition {
  type: string;
  status: string;
  lastTransitionTime?: string;
  reason?: string;
  message?: string;
}

export interface Container {
  name: string;
  env?: { name: string; value?: string }[];
  terminationMessagePolicy?: string;
}

export interface PodSpec {
  containers?: Container[];
  nodeName?: string;
  restartPolicy?: string;
  terminationGracePeriodSeconds?: number;
}

export interface Job {
  apiVersion?: string;
  kind?: string;
  metadata: Metadata;
  spec?: {
    parallelism?: number;
    completions?: number;
    template?: { metadata?: Metadata; spec?: PodSpec };
    [field: string]: unknown;
  };
  status?: { conditions?: Condition[]; startTime?: string };
}

export interface Termination {
  exitCode: number;
  reason?: string;
  message?: string;
  startedAt?: string;
  finishedAt?: string;
}

export interface ContainerStatus {
  name: string;
  state?: { waiting?: { reason?: string; message?: string }; running?: object; terminated?: Termination };
}

export interface Pod {
  metadata: Metadata;
  spec?: PodSpec;
  status?: {
    phase?: string;
    reason?: string;
    message?: string;
    conditions?: Condition[];
    containerStatuses?: ContainerStatus[];
    initContainerStatuses?: ContainerStatus[];
  };
}

export interface ClusterEvent {
  metadata: Metadata;
  involvedObject: { name?: string; uid?: string };
  reason?: string;
  message?: string;
}

export function conditionOf(
  object: Job | Pod | undefined,
  type: string,
  status = "True",
): Condition | undefined {
  return object?.status?.conditions?.find(
    (condition) => condition.type === type && condition.status === status,
  );
}

export const statusesOf = (pod: Pod | undefined): ContainerStatus[] => [
  ...(pod?.status?.containerStatuses ?? []),
  ...(pod?.status?.initContainerStatuses ?? []),
];

/** Every pod passes through these. */
export const ORDINARY_WAITS = ["ContainerCreating", "PodInitializing"];

/** Why a pod is not running yet. What is not ordinary comes first. */
export function waitOf(pod: Pod): { reason?: string; message?: string } {
  const waits = statusesOf(pod).flatMap(({ state }) => state?.waiting ?? []);
  const unusual = waits.find(({ reason }) => reason && !ORDINARY_WAITS.includes(reason));
  const { reason, message } = conditionOf(pod, "PodScheduled", "False") ?? unusual ?? waits[0] ?? {};
  return { reason, message };
}

export const hasEnded = ({ status }: Pod): boolean =>
  status?.phase === "Succeeded" || status?.phase === "Failed";

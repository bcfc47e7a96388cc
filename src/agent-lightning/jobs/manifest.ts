import { createHash } from "node:crypto";
import type { Ticket } from "../../controller/ports.js";
import type { Container, Job } from "../../kubernetes/objects.js";
import { ATTEMPT_ID_DEFAULT, type Rollout } from "../../schemas/rollout.js";
import { unexpandable } from "./template/task-texts.js";

/** On every Job and pod made here. Its value tells one rollout from another that has, or had, the same id. */
export const ROLLOUT_LABEL = "reins/rollout";
/** The claim under which a Job was made. */
export const CLAIM_ANNOTATION = "reins/claim";

const NAME_PREFIX = "agl-rollout-";
const USABLE_ID = /^[a-z\d-]{0,50}[a-z\d]$/;
/** An id that looks like a derived name is derived too, so that no two ids share one. */
const DERIVED = /--[\da-f]{24}$/;
const LABEL_VALUE = /^(?=.{1,63}$)[a-z\d](?:[\w.-]*[a-z\d])?$/i;
const SECOND_POD_FIELDS = ["podFailurePolicy", "backoffLimitPerIndex", "manualSelector"];

export interface JobSettings {
  namespace: string;
  ttlSeconds: number;
  /** For a template that does not set a pod's grace period. */
  graceSeconds?: number;
}

const digestOf = (text: string): string => createHash("sha256").update(text).digest("hex").slice(0, 24);

export function jobNameOf(id: string): string {
  if (USABLE_ID.test(id) && !DERIVED.test(id)) return NAME_PREFIX + id;
  return `${NAME_PREFIX}${id
    .toLowerCase()
    .replace(/[^a-z\d]+/g, "-")
    .slice(0, 25)}--${digestOf(id)}`;
}

export const rolloutLabelOf = ({ rollout_id, status }: Rollout): string =>
  digestOf(`${status.created_at} ${rollout_id}`);

/** Makes a rendered template into the Job of one rollout. Throws if it is no Job, or could start a second pod. */
export function jobFrom(
  manifest: unknown,
  ticket: Ticket,
  rollout: Rollout,
  env: Record<string, string>,
  { namespace, ttlSeconds, graceSeconds }: JobSettings,
): Job {
  const job = manifest as Job | undefined;
  if (job?.kind !== "Job") throw new Error("it must render a Kubernetes Job");
  const { metadata, spec = {} } = job;
  const pod = spec?.template?.spec;
  if (!Array.isArray(pod?.containers)) throw new Error("it has no spec.template.spec.containers");
  const risk =
    (["parallelism", "completions"] as const).find((field) => Number(spec[field]) > 1) ??
    SECOND_POD_FIELDS.find((field) => (spec[field] ?? false) !== false);
  if (risk) throw new Error(`its ${risk} could run a rollout in more than one pod`);

  const name = jobNameOf(ticket.id);
  const own = { [ROLLOUT_LABEL]: rolloutLabelOf(rollout) };
  const { timeout_seconds } = rollout.config;
  return {
    apiVersion: "batch/v1",
    ...job,
    metadata: {
      ...metadata,
      name,
      namespace,
      labels: {
        ...metadata?.labels,
        ...own,
        "app.kubernetes.io/managed-by": "agentlightning",
        "agentlightning/rollout-id": LABEL_VALUE.test(ticket.id) ? ticket.id : digestOf(ticket.id),
        "agentlightning/attempt-id": ATTEMPT_ID_DEFAULT,
      },
      annotations: {
        ...metadata?.annotations,
        "reins/rollout-id": ticket.id,
        [CLAIM_ANNOTATION]: ticket.token,
      },
    },
    spec: {
      ...spec,
      backoffLimit: 0,
      ttlSecondsAfterFinished: ttlSeconds,
      ...(timeout_seconds > 0 && { activeDeadlineSeconds: timeout_seconds }),
      template: {
        metadata: { ...spec.template?.metadata, labels: { ...spec.template?.metadata?.labels, ...own } },
        spec: {
          terminationGracePeriodSeconds: graceSeconds,
          ...pod,
          restartPolicy: "Never",
          containers: pod.containers.map((container) => withVariables(container, env)),
        },
      },
    },
  };
}

function withVariables(container: Container, env: Record<string, string>): Container {
  const own = container?.env ?? [];
  if (!Array.isArray(own)) throw new Error("a container's env must be a list");
  return {
    // The end of a failed container's log then stands in its status, even once its node is out of reach.
    terminationMessagePolicy: "FallbackToLogsOnError",
    ...container,
    // First, so that the template's own variables can refer to them.
    env: [
      ...Object.entries(env).map(([name, value]) => ({ name, value: unexpandable(value) })),
      ...own.filter((variable) => !Object.hasOwn(env, variable?.name)),
    ],
  };
}

import type { Runner } from "../../controller/ports.js";
import { BadInputError } from "../../errors/bad-input.js";
import { Api, statusOf } from "../../kubernetes/api.js";
import { loadCredentials } from "../../kubernetes/credentials.js";
import { requireKeeper } from "../../tree/keeper.js";
import { Admission } from "./admission.js";
import type { Cluster, KubernetesRunnerOptions } from "./cluster.js";
import { JobWork } from "./job-work.js";
import { jobFrom, jobNameOf } from "./manifest.js";
import { Renderer } from "./template/renderer.js";
import { Watches } from "./watches.js";

export interface KubernetesRunner extends Runner {
  /** Once its work has been stopped. */
  close(): void;
}

/** Finds the cluster and checks that it lets us in. One that cannot be reached is an outage, unless `mustAnswer`. */
export async function connectCluster(namespace: string, { mustAnswer = false } = {}): Promise<Api> {
  await requireKeeper();
  const api = new Api(await loadCredentials(), namespace);
  await api.json({ resource: "jobs", query: { limit: 1 } }).catch((error: Error) => {
    const message = `Cannot list the Jobs of namespace ${namespace}: ${error.message}`;
    if (statusOf(error) === 401 || statusOf(error) === 403) throw new BadInputError(message);
    if (mustAnswer) throw new Error(message);
  });
  return api;
}

/** Runs each rollout as one Job. */
export function kubernetesRunner(api: Api, options: KubernetesRunnerOptions): KubernetesRunner {
  const closed = new AbortController();
  const renderer = new Renderer();
  const admission = new Admission(options.jobsPerMinute);
  const cluster: Cluster = {
    ...options,
    api,
    admission,
    watches: new Watches(api, options.onTrouble, closed.signal),
    async jobOf(ticket, claim) {
      const { template, env, rollout, graceSeconds } = options.plan(claim);
      const request = {
        source: template,
        jobName: jobNameOf(ticket.id),
        inputJson: rollout.input.text,
      };
      try {
        return jobFrom(await renderer.render(request), ticket, rollout, env, { ...options, graceSeconds });
      } catch (cause) {
        throw new Error(`the template: ${(cause as Error).message}`, { cause });
      }
    },
  };
  return {
    room: (signal) => admission.room(signal),
    launch: (ticket, claim) => new JobWork(cluster, ticket, claim),
    recover: (ticket, claim, past) => new JobWork(cluster, ticket, claim, past),
    close() {
      closed.abort();
      api.close();
      renderer.close();
    },
  };
}

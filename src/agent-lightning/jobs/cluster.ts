import type { Claim, Ticket } from "../../controller/ports.js";
import type { Api } from "../../kubernetes/api.js";
import type { Job } from "../../kubernetes/objects.js";
import type { Rollout } from "../../schemas/rollout.js";
import type { Admission } from "./admission.js";
import type { JobSettings } from "./manifest.js";
import type { Watches } from "./watches.js";

export interface JobPlan {
  template: string;
  /** As the template may see it, and with the timeout that it is to have. */
  rollout: Rollout;
  graceSeconds?: number;
  /** For every container. */
  env: Record<string, string>;
}

export interface KubernetesRunnerOptions extends JobSettings {
  jobsPerMinute: number;
  /** A shutdown leaves Jobs running, for the next controller to adopt. Otherwise it deletes them. */
  leavesJobs: boolean;
  /** If it throws, that rollout fails with the message. */
  plan(claim: Claim): JobPlan;
  onTrouble(message: string, rolloutId?: string): void;
}

/** What the Jobs of one runner share. */
export interface Cluster extends KubernetesRunnerOptions {
  api: Api;
  watches: Watches;
  admission: Admission;
  jobOf(ticket: Ticket, claim: Claim): Promise<Job>;
}

import type { Claim } from "../controller/ports.js";
import type { Environment } from "../sandboxes/variables.js";
import type { Logs } from "../store/logs.js";
import type { HostWatch } from "./host-watch.js";
import type { Plan } from "./plan.js";

export interface LocalRunnerOptions {
  /** Says how to run a rollout. If it throws, that rollout fails with the message. */
  plan(claim: Claim): Plan;
  /** What every agent inherits, and what the scripts do if that differs. */
  env: Environment;
  scriptEnv?: Environment;
  logs: Logs;
  /** The cap on each log file. */
  logBytesMax: number;
  host?: HostWatch;
}

import type { Claim } from "../../controller/ports.js";
import type { Logs } from "../../store/logs.js";
import type { Environment } from "./environment.js";
import type { Plan, Script, ScriptName } from "./stages.js";

export const KEEP_CHOICES = ["none", "failed", "all"] as const;

export interface LocalRunnerOptions {
  /** Says how to run a rollout. If it throws, that rollout fails with the message. */
  plan(claim: Claim): Plan;
  /** What every child inherits. */
  env: Environment;
  logs: Logs;
  /** The cap on each log file. */
  logBytesMax: number;
  scripts?: Partial<Record<ScriptName, Script>>;
  /** Whose work folders stay. `failed` includes a reward of 0. */
  keep?: (typeof KEEP_CHOICES)[number];
  /** What the agent leaves running lives until the check has ended. */
  keepsLeftovers?: boolean;
}

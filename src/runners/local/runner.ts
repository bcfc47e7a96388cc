import type { Claim, Runner } from "../../controller/ports.js";
import type { Logs } from "../../store/logs.js";
import type { Environment } from "./environment.js";
import type { Plan, Script, ScriptName } from "./stages.js";
import { LocalWork } from "./work.js";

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

/** Runs rollouts as process trees, which end when this process does. */
export function localRunner(options: LocalRunnerOptions): Runner {
  return {
    launch: (ticket, claim) => new LocalWork(ticket, options, () => options.plan(claim)),
    recover: (ticket, claim, past) =>
      new LocalWork(ticket, options, claim && (() => options.plan(claim)), past),
  };
}

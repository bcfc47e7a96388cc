import type { Runner } from "../controller/ports.js";
import type { Gateway } from "../gateway/gateway.js";
import type { Report } from "../rollout/report.js";
import type { Environment } from "../runners/local/environment.js";
import type { LocalRunnerOptions } from "../runners/local/options.js";
import type { Scope } from "../scope/scope.js";
import type { Run } from "../store/runs.js";
import type { Store } from "../store/store.js";
import type { TaskFormat } from "../tasks/read.js";
import type { Limits } from "../tree/limits.js";

/** Everything that `reins run` was asked for. */
export interface RunSettings
  extends Pick<LocalRunnerOptions, "scripts" | "keep" | "keepsLeftovers" | "logBytesMax"> {
  /** A path, or `-` for standard input. */
  tasks: string;
  format?: TaskFormat;
  subject: Subject;
  stateFolder: string;
  name?: string;
  resumes: boolean;
  slots: number;
  samples: number;
  retries: number;
  /** Retries and resuming also repeat what the agent itself failed. */
  retriesAgentFaults: boolean;
  /** This many infrastructure faults in a row stop the run. 0 never does. */
  faultStreakMax: number;
  /** Variable names, and `input.path` or a literal for each. */
  envMap: Environment;
  hiddenFields: string[];
  limits: Limits;
  logsBytesMax: number;
  model?: ModelSettings;
}

export interface ModelSettings {
  name: string;
  url: string;
  isTraining: boolean;
  concurrency?: number;
  /** Over the whole run, resumptions included. */
  tokenBudget?: number;
}

/** The agent under test, in one of the ways that it can be given. */
export interface Subject {
  /** What makes it this agent, by the flag that says so. A resumed run must have the same. */
  identity: Record<string, unknown>;
  /** Digests of the files that it names. They must be the same too, but do not help to find the run. */
  contents?: Record<string, string>;
  /** Its texts that may hold placeholders. */
  templates: readonly string[];
  /** Present if it needs a gateway even without a model. By default that is on a free port of loopback. */
  gateway?: { host?: string; port?: number };
  /** Whether a report with these details shows that no rollout of it can start. */
  isNeverStarting?(details: Report["details"]): boolean;
  /** Throws if nothing could be launched. It is called before a run is created. */
  prepare(): Promise<RunnerFactory>;
}

/** What the runner needs torn down after its rollouts goes in `shared`. */
export type RunnerFactory = (
  context: RunContext,
  shared: Scope,
  onTrouble: (message: string) => void,
) => Runner;

export interface RunContext {
  settings: RunSettings;
  store: Store;
  run: Run;
  /** While the run works, if its agents need one. */
  gateway?: Gateway;
}

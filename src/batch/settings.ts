import type { Runner } from "../controller/ports.js";
import type { Report } from "../rollout/report.js";
import type { Environment } from "../runners/local/environment.js";
import type { LocalRunnerOptions } from "../runners/local/runner.js";
import type { Run } from "../store/runs.js";
import type { Store } from "../store/store.js";
import type { Limits } from "../tree/limits.js";
import type { TaskFormat } from "./tasks/read.js";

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
}

/** The agent under test, in one of the ways that it can be given. */
export interface Subject {
  /** What makes it this agent, by the flag that says so. A resumed run must have the same. */
  identity: Record<string, unknown>;
  /** Its texts that may hold placeholders. */
  templates: readonly string[];
  /** Whether a report with these details shows that no rollout of it can start. */
  isNeverStarting?(details: Report["details"]): boolean;
  /** Throws if nothing could be launched. It is called before a run is created. */
  prepare(): Promise<(context: RunContext) => Runner>;
}

export interface RunContext {
  settings: RunSettings;
  store: Store;
  run: Run;
}

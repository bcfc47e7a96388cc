// A Harbor task as it is run: every default filled in, and every setting that is inherited passed down.
import type { FileSet, Retries } from "../../rollout/plan.js";
import type { TaskImage } from "../../sandboxes/images/task-images.js";
import type { Container } from "./compose/containers.js";
import type { EnvironmentConfig } from "./config.js";

export interface Healthcheck extends Retries {
  command: string;
  timeoutMs: number;
}

/** Values may hold `${NAME}` or `${NAME:-default}`, which are read where the task runs. */
export type Variables = Record<string, string>;

export interface TaskEnvironment {
  image: TaskImage;
  /** A folder to copy into the working folder. */
  files?: string;
  workdir?: string;
  env: Variables;
  /** As `--network` takes it. */
  network: string;
  cpus?: number;
  memoryBytes?: number;
  diskBytes?: number;
  gpus?: number;
  healthcheck?: Healthcheck;
  /** What its compose file says of the agent's own sandbox, if it has one. */
  main?: Container;
  services: Container[];
}

export interface Phase {
  /** 0 for none. */
  timeoutMs: number;
  user?: string;
  network: string;
}

export interface Artifact {
  source: string;
  /** Within the folder where artifacts are kept. */
  destination: string;
  exclude: string[];
  service?: string;
}

export interface Verifier extends Phase {
  env: Variables;
  collect: { command: string; timeoutMs: number; user?: string; service?: string }[];
  /** Present if it gets a sandbox of its own. */
  environment?: TaskEnvironment;
  /** Absent if its image holds them. */
  tests?: FileSet;
}

export interface HarborStep {
  /** The only step of a plain task has none. */
  name?: string;
  instruction: string;
  /** A folder to copy into the working folder. Its setup.sh is then run. */
  files?: string;
  healthcheck?: Healthcheck;
  agent: Phase;
  verifier: Verifier;
  artifacts: Artifact[];
  solution: FileSet;
  /** Below any of these, no later step is run. */
  rewardsMin: Record<string, number>;
}

export interface HarborTask {
  name: string;
  files: [name: string, path: string][];
  metadata: Record<string, unknown>;
  environment: TaskEnvironment;
  mcpServers: EnvironmentConfig["mcp_servers"];
  skillsFolder?: string;
  solutionEnv: Variables;
  /** The names that its compose files asked for, which were filled in as it was read. */
  composeVariables: string[];
  steps: HarborStep[];
  strategy: "mean" | "final";
}

/** As in Harbor, a value is either one reference or plain text. */
const REFERENCE = /^\$\{([^}:]+)(?::-(.*))?\}$/s;

export const sourceOf = (text: string): string | undefined => REFERENCE.exec(text)?.[1];

/** Throws if a variable that has no default is not set. */
export function expanded(
  variables: Variables,
  host: Readonly<Record<string, string | undefined>>,
): Variables {
  const entries = Object.entries(variables).map(([name, text]) => {
    const [, source, fallback] = REFERENCE.exec(text) ?? [];
    const value = source === undefined ? text : (host[source] ?? fallback);
    if (value === undefined) throw new Error(`it needs the variable ${source}, which is not set`);
    return [name, value];
  });
  return Object.fromEntries(entries);
}

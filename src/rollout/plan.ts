// A plan says everything that is particular to one rollout. The step loop needs nothing else.

import type { Agent } from "../agents/agent.js";
import type { RawJson } from "../json/raw-json.js";
import type { MatchName } from "../matching/matches.js";
import type { Recipe, ScriptName } from "../recipe/recipe.js";
import type { Archive } from "../sandboxes/archive.js";
import type { SandboxPlan } from "../sandboxes/isolated-workspace.js";
import type { Environment } from "../sandboxes/variables.js";
import type { StepPage } from "../schemas/steps.js";
import type { CallEvidence } from "../scoring/calls.js";
import type { Evidence, Fault } from "../scoring/evidence.js";
import type { Limits } from "../tree/limits.js";
import type { KnownResults } from "./controls/known-results.js";
import type { EditWatch } from "./edit-watch.js";

export interface Plan extends Pick<Recipe, "keep" | "save_work" | "seal_git" | "reward_key"> {
  /** Absent on the host. */
  sandbox?: PlannedSandbox;
  setup?: Script;
  steps: readonly [Step, ...Step[]];
  teardown?: Script;
  /** How the steps' rewards make the rollout's. Default: their mean. */
  combine?: Evidence["combine"];
  /** What the setup, the checks and the teardown see. */
  scriptView: View;
  /** Over the files that its recipe's digest stands for. */
  editWatches?: readonly EditWatch[];
  /** Present unless it is itself a control: what controls have shown of its recipe's tasks. */
  knownResults?: KnownResults;
  /** The task's own solution is in the agent's place. */
  isSolution?: boolean;
  /** Its model calls so far, if it has a gateway that can tell. */
  calls?(): Promise<CallEvidence>;
  /** The same calls as a conversation, a page at a time. */
  conversation?: { id: string; read(offset: number): Promise<StepPage> };
  /** Called with nothing once the last stage has ended. */
  onStage?(stage?: ScriptName | "agent"): void;
}

/** Of the controls, only a solution has changes that are asked about. */
export const watchesChanges = ({ knownResults, isSolution }: Plan): boolean =>
  Boolean(knownResults ?? isSolution);

/** The same plan with something else in the place of each step's agent. */
export const withAgents = (plan: Plan, agentOf: (step: Step, index: number) => AgentPlan): Plan => ({
  ...plan,
  steps: plan.steps.map((step, index) => ({ ...step, agent: agentOf(step, index) })) as [Step, ...Step[]],
});

/** An agent, and then a check. `prepare`, `collect` and `artifacts` need a sandbox that has a layout. */
export interface Step {
  /** The only step of a plain task has none. */
  name?: string;
  /** Before the agent. If one fails, the rollout ends. */
  prepare?: readonly Action[];
  agent: AgentPlan;
  /** What a control or a trial puts in the agent's place. */
  solution?: AgentPlan;
  /** After the agent. If one fails, that is a warning. */
  collect?: readonly Action[];
  artifacts?: readonly Artifact[];
  /** With neither of these, the agent gives its own reward. */
  check?: Check;
  match?: Match;
  /** Below any of these, no later step runs. */
  rewardsMin?: Readonly<Record<string, number>>;
}

export const isGraded = ({ check, match }: Step): boolean => Boolean(check ?? match);

/** A built-in check of what the agent printed. */
export interface Match {
  name: MatchName;
  expected: RawJson;
  /** What the agent was asked, for a judge. */
  task(): string;
  timeoutMs: number;
}

export interface AgentPlan extends StageSettings {
  run: Agent;
  view: View;
  limits: Limits;
  /** What it leaves running stays until the rollout ends. */
  keepsLeftovers?: boolean;
  /** Its command is the image's, and not the mounted agent's. */
  isInImage?: boolean;
  /** It sees and inherits what the scripts do. */
  isTrusted?: boolean;
}

export interface Script {
  /** Shell code, or one placeholder. */
  text: string;
  limits: Limits;
  /** Where it runs. Default: this process's folder. */
  folder?: string;
}

export interface Check extends Script, StageSettings {
  /** Who answers for it if it gives no reward. Default: the agent. */
  faults?: Fault;
  /** A sandbox of its own, which is given the step's artifacts. */
  sandbox?: Required<Pick<PlannedSandbox, "blueprint" | "layout">>;
  /** Paths in its `folders`, in place of REINS_REWARD_FILE. The first that exists counts. */
  rewardFiles?: readonly string[];
  /** Only what it writes counts. */
  ignoresExit?: boolean;
  /** It sees the agent's processes. The agent's work could then kill its keeper, which is the agent's fault. */
  seesOtherStages?: boolean;
}

/** What one side sees of a task: the agent, or the scripts. */
export interface View {
  task: RawJson;
  /** Added to the inherited variables. */
  env: Environment;
}

export interface PlannedSandbox extends SandboxPlan {
  /** Present if the task brings an image of its own. */
  layout?: Layout;
}

/** What all the stages in a task's own image share, and what makes the sandbox ready for the first step. */
export interface Layout extends Required<Omit<StageSettings, "user">> {
  prepare: readonly Action[];
}

/** What one stage has in place of the layout's, or beside it. */
export interface StageSettings {
  user?: string;
  /** As `--network` takes it. It then holds for everything that runs in the sandbox. */
  network?: string;
  env?: Environment;
  folders?: readonly Folder[];
}

/** Files by their path within a folder, and where each is on this machine. */
export type FileSet = ReadonlyMap<string, string>;

/** A fresh folder that covers its path. Stages share one by listing the same object. */
export interface Folder {
  path: string;
  subfolders?: readonly string[];
  files?: FileSet;
  /** One of its files. */
  executable?: string;
  /** It also holds what the image has at its path. */
  hasImageFiles?: boolean;
  /** A check's folder that the agent cannot have seen, so links that lead there are removed. */
  isSecret?: boolean;
  /** A check's folder is kept under this name among the rollout's files. */
  keptAs?: string;
}

export interface Artifact {
  source: string;
  exclude?: readonly string[];
  /** Default: the agent's own sandbox. */
  service?: string;
  /** Its name among the rollout's files. */
  keptAs: string;
  /** It is only kept, and not given to a check's own sandbox. */
  isLog?: boolean;
}

export interface Retries {
  /** How many failures in a row end the trying. */
  retries: number;
  intervalMs: number;
  /** Failures in this first period are not counted. */
  startPeriodMs: number;
  startIntervalMs: number;
}

export type Action =
  /** Copies a folder of this machine into the working folder. */
  | { kind: "copy"; folder: string }
  /** Puts these files, if there are any, in the place of what is at the path. */
  | { kind: "replace"; path: string; files(): Promise<Archive | undefined> }
  /** Starts the image's entrypoint, and waits for the image's own healthcheck. */
  | { kind: "entrypoint"; command?: string[] }
  /** Waits for the services that the sandbox depends on, or after its entrypoint for all of them. */
  | { kind: "services"; which: "dependencies" | "all" }
  /** A command that must exit 0 in a service. */
  | {
      kind: "run in service";
      service: string;
      command: string[];
      user?: string;
      timeoutMs: number;
      problem: string;
    }
  /** It must exit 0, or else `problem` is reported. What it leaves running stays. */
  | { kind: "run"; command: string[]; user?: string; timeoutMs: number; problem: string; retry?: Retries };

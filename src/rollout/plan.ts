import type { Agent } from "../agents/agent.js";
import type { RawJson } from "../json/raw-json.js";
import type { Recipe, ScriptName } from "../recipe/recipe.js";
import type { Place, Space } from "../sandboxes/place.js";
import type { SandboxPlan } from "../sandboxes/sandbox-space.js";
import type { Environment } from "../sandboxes/variables.js";
import type { LogName } from "../schemas/logs.js";
import type { Scope } from "../scope/scope.js";
import type { Stoppable } from "../scope/stoppable.js";
import type { CallEvidence } from "../scoring/calls.js";
import type { Evidence } from "../scoring/evidence.js";
import type { CappedLog } from "../store/capped-log.js";
import type { Limits } from "../tree/limits.js";
import type { EditWatch } from "./edit-watch.js";

export interface Script {
  /** Shell code, or one placeholder. */
  text: string;
  timeoutMs: number;
  memoryBytesMax?: number;
  /** Where it runs. Default: this process's folder. */
  folder?: string;
  /** Default: the rollout's space. It is asked for only when the script is due. */
  place?(): Promise<Place>;
  /** Only what it writes counts. */
  ignoresExit?: boolean;
  /** The agent's work that it runs could kill its keeper, which is then no fault of the infrastructure. */
  reachesKeeper?: boolean;
}

/** What one side sees of a task: the agent, or the scripts. */
export interface View {
  task: RawJson;
  /** Added to the inherited variables. */
  env: Environment;
}

/** What the rounds of a rollout have to work with. */
export interface RoundContext {
  space: Space;
  /** As the last round left it. */
  evidence: Evidence;
  /** What scripts inherit. */
  inherited: Environment;
  scope: Scope<Stoppable>;
  signal: AbortSignal;
  log(name: LogName): CappedLog;
  warn(message: string): void;
  /** For files that stay with the rollout's logs, whose bytes must be counted. */
  keptFolder(): string;
  countKept(bytes: number): void;
}

/** Everything that is particular to one rollout. */
export interface Plan
  extends Pick<Recipe, "keep" | "keep_leftovers" | "save_work" | "check_faults" | "reward_key"> {
  agent: Agent;
  /** Default: the rollout's space. */
  agentPlace?: Place;
  /** Absent on the host. */
  sandbox?: SandboxPlan;
  /** In place of one agent and one check: a plan for each, asked for once the one before it has been checked. */
  rounds?(context: RoundContext): AsyncIterable<Plan>;
  agentView: View;
  /** Default: the agent's. */
  scriptView?: View;
  limits: Limits;
  scripts?: Partial<Record<ScriptName, Script>>;
  /** Over the files that its recipe's digest stands for. */
  editWatches?: readonly EditWatch[];
  /** Its model calls so far, if it has a gateway that can tell. */
  calls?(): Promise<CallEvidence>;
  /** With nothing once the last has ended. */
  onStage?(stage?: ScriptName | "agent"): void;
}

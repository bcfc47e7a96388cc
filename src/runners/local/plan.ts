import type { RawJson } from "../../json/raw-json.js";
import type { CallEvidence } from "../../rollout/calls.js";
import type { Recipe, ScriptName } from "../../rollout/recipe.js";
import type { Limits } from "../../tree/limits.js";
import type { Agent } from "./agent.js";
import type { Environment } from "./environment.js";

export interface Script {
  /** Shell code, or one placeholder. */
  text: string;
  timeoutMs: number;
  memoryBytesMax?: number;
  /** Where it runs. Default: this process's folder. */
  folder?: string;
}

/** What one side sees of a task: the agent, or the scripts. */
export interface View {
  task: RawJson;
  /** Added to the inherited variables. */
  env: Environment;
}

/** Everything that is particular to one rollout. */
export interface Plan
  extends Pick<Recipe, "keep" | "keep_leftovers" | "save_work" | "check_faults" | "reward_key"> {
  agent: Agent;
  agentView: View;
  /** Default: the agent's. */
  scriptView?: View;
  limits: Limits;
  scripts?: Partial<Record<ScriptName, Script>>;
  /** Its model calls so far, if it has a gateway that can tell. */
  calls?(): Promise<CallEvidence>;
  /** With nothing once the last has ended. */
  onStage?(stage?: ScriptName | "agent"): void;
}

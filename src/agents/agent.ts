import type { RawJson } from "../json/raw-json.js";
import type { Stage, Workspace } from "../sandboxes/sandbox.js";
import type { Environment } from "../sandboxes/variables.js";
import type { LogName } from "../schemas/logs.js";
import type { Scope } from "../scope/scope.js";
import type { Stoppable } from "../scope/stoppable.js";
import type { Details, Evidence, StepEvidence } from "../scoring/evidence.js";
import type { CappedLog } from "../store/capped-log.js";
import type { Limits } from "../tree/limits.js";
import type { Cause, Outcome } from "../tree/outcome.js";
import type { Equipment } from "./equipment.js";

/** What an agent is given. Setup, check, teardown, logs and scoring happen around it. */
export interface AgentStage extends Stage, Pick<Workspace, "editWork"> {
  /** The task, without its hidden fields. */
  readonly task: RawJson;
  /** The variables that its plan adds, as they hold outside any sandbox. */
  readonly given: Environment;
  /** Of its step in the plan. */
  readonly stepIndex: number;
  readonly limits: Limits;
  readonly equipment?: Equipment;
  /** What the agent leaves running is wanted until the check has ended. */
  readonly keepsLeftovers: boolean;
  /** Whatever the agent starts goes in here, where a cancellation or shutdown reaches it. */
  readonly scope: Scope<Stoppable>;
  /** Opens one of the rollout's logs. The runner closes it. */
  log(name: LogName): CappedLog;
  /** Names the first cause as soon as it is fixed, so that it outlives a crash. */
  decide(cause: Cause): void;
  /** To be called when its timeout begins to run. */
  control(controls: AgentControls): void;
}

export interface AgentControls {
  /** From now, in place of its timeout. */
  setDeadline(leftMs: number): void;
  /** Stops it with the cause `capped`. */
  cap(): void;
}

export interface AgentEnding {
  readonly outcome: Outcome;
  /** Its own failure, or what went wrong around it, where the outcome cannot say. */
  readonly failure?: StepEvidence["failure"];
  readonly infrastructureFault?: Evidence["infrastructure_fault"];
  readonly leftovers?: readonly { pid: number; name: string }[];
  readonly warnings?: readonly string[];
  /** Added to the report's details. */
  readonly details?: Details;
}

/** An agent whose own part is over while its leftovers live on. `ending` settles once its scope has stopped. */
export interface LingeringAgent {
  /** As far as it is known while the tree is still there. */
  readonly soFar: AgentEnding;
  readonly ending: Promise<AgentEnding>;
}

/** Runs one agent to its end. A rejection means that it could not be started. */
export interface Agent {
  (stage: AgentStage): Promise<AgentEnding | LingeringAgent>;
  /** It starts no program and touches no file, so its rollout may do without a folder. */
  startsNothing?: true;
}

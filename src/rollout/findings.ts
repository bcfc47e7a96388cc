import type { AgentEnding } from "../agents/agent.js";
import type { PastLaunch } from "../controller/ports.js";
import type { Space } from "../sandboxes/place.js";
import { messageOf } from "../scope/message.js";
import { noEvidence, type RewardFile } from "../scoring/evidence.js";
import { InfrastructureError } from "../scoring/infrastructure-error.js";
import { type InfrastructureFault, REASON_WORDS } from "../scoring/reasons.js";
import { CAUSE_MESSAGES } from "../scoring/report.js";
import { KeeperError, SpawnError } from "../tree/errors.js";
import { type Cause, type Outcome, outcomeToJson, unmeasuredOutcome } from "../tree/outcome.js";
import { formatDuration } from "../wording/wording.js";
import type { Plan } from "./plan.js";

/** Of a stage's time. A longer stall of Reins could have caused its timeout. */
const STALL_SHARE_MAX = 0.1;
/** As a shell says it. */
const COULD_NOT_RUN = 127;

/** Turns what befell one rollout into its evidence and warnings. It starts and stops nothing. */
export class Findings {
  readonly evidence = noEvidence();
  readonly warnings: string[] = [];
  #agent: AgentEnding | undefined;

  constructor(
    private readonly space: Pick<Space, "isOverfull" | "isSandbox">,
    private readonly plan: Plan | undefined,
  ) {}

  /** The ending that was recorded last. */
  get agent(): AgentEnding | undefined {
    return this.#agent;
  }

  /** The first fault stands. */
  blame(reason: InfrastructureFault, message: string): void {
    this.evidence.infrastructure_fault ??= { reason, message };
  }

  /** A stage that prints, or calls the model, waits for Reins. */
  blameStall({ cause, durationMs }: Outcome, stalledMs: number): void {
    if (cause === "timeout" && stalledMs > STALL_SHARE_MAX * (durationMs ?? 0))
      this.blame(
        "reins_stalled",
        `it timed out while Reins was suspended or blocked for ${formatDuration(stalledMs)}`,
      );
  }

  /** It outweighs any other fault, which the edit may have caused. */
  recordEdit(file: string): void {
    const message = `${file} was edited after its recipe was read. Change it back and resume, or start a new run (a controller reads its recipes when it starts)`;
    this.evidence.infrastructure_fault = { reason: "grader_changed", message };
  }

  recordAgent(agent: AgentEnding): void {
    const { evidence } = this;
    this.#agent = agent;
    evidence.outcome = outcomeToJson(agent.outcome);
    evidence.leftovers = [...(agent.leftovers ?? [])];
    const isOverfull = this.space.isOverfull && agent.outcome.cause === "capped";
    evidence.failure = isOverfull
      ? { reason: "agent_disk", message: REASON_WORDS.agent_disk }
      : (agent.failure ?? null);
    evidence.infrastructure_fault ??= agent.infrastructure_fault ?? null;
    Object.assign(evidence.details, agent.details);
  }

  recordAgentsReward(readReward: () => RewardFile): void {
    try {
      this.evidence.written = readReward();
    } catch (error) {
      this.evidence.written = { problem: messageOf(error) };
    }
    const { written } = this.evidence;
    if (written && "problem" in written) this.warnings.push(`the agent gave no reward: ${written.problem}`);
  }

  recordFailureToStart(error: unknown, interruption: Cause | undefined): void {
    const lost = error instanceof KeeperError ? error.outcome : undefined;
    this.recordAgent({ outcome: lost ?? unmeasuredOutcome(interruption ?? "spawn-failed", true) });
    if (lost || interruption) return;
    if (error instanceof InfrastructureError) this.blame(error.reason, error.message);
    else this.blame("agent_not_started", `${CAUSE_MESSAGES["spawn-failed"]}: ${messageOf(error)}`);
    // In a task's own image, it says nothing of the other tasks.
    if (error instanceof SpawnError && error.step === "command" && !this.plan?.rounds)
      this.evidence.details.spawn_error = error.code;
  }

  /** For a check that gave no outcome to score. */
  recordCheckFailure(
    error: unknown,
    interruption: "cancelled" | "shutdown" | undefined,
    faults: NonNullable<Plan["check_faults"]>,
  ): void {
    const { evidence } = this;
    if (error instanceof KeeperError && error.outcome?.clean === false) evidence.is_clean = false;
    if (interruption) this.blame(interruption, CAUSE_MESSAGES[interruption]);
    else if (error instanceof InfrastructureError) this.blame(error.reason, error.message);
    else if (this.space.isSandbox && error instanceof SpawnError && !error.step.startsWith("std")) {
      // An agent can remove the shell, or the folder that its check starts in.
      const outcome = { ...unmeasuredOutcome("exit", true), exitCode: COULD_NOT_RUN };
      evidence.check = { outcome: outcomeToJson(outcome), written: null, faults };
      this.warnings.push(error.message);
    } else this.blame("check_not_started", `check failed: ${messageOf(error)}`);
  }

  /** The keepers ended its trees when their owner died, but nobody was there to read an exit. */
  recordLoss({ cause }: PastLaunch, isClean: boolean): void {
    this.recordAgent({ outcome: unmeasuredOutcome(cause ?? "lost", isClean) });
    const isExplained = cause === "timeout" || cause === "memory" || cause === "processes";
    // A saved timeout needs nothing more to be scored, and must not earn the agent another try.
    if (!isExplained || this.plan?.scripts?.check || this.plan?.rounds)
      this.blame("controller_lost", CAUSE_MESSAGES[isExplained ? cause : "lost"]);
  }
}

import type { AgentEnding } from "../agents/agent.js";
import type { PastLaunch } from "../controller/ports.js";
import type { Loss } from "../sandboxes/engine.js";
import type { Workspace } from "../sandboxes/sandbox.js";
import { messageOf } from "../scope/message.js";
import { emptyStep, noEvidence, type RewardFile, type StepEvidence } from "../scoring/evidence.js";
import { InfrastructureError } from "../scoring/infrastructure-error.js";
import { type InfrastructureFault, REASON_WORDS } from "../scoring/reasons.js";
import { CAUSE_MESSAGES } from "../scoring/report.js";
import { KeeperError, SpawnError } from "../tree/errors.js";
import { exitOutcome, type Outcome, outcomeToJson, unmeasuredOutcome } from "../tree/outcome.js";
import { formatDuration } from "../wording/figures.js";
import { type Check, isGraded, type Plan } from "./plan.js";

/** Of a stage's time. A longer stall of Reins could have caused its timeout. */
const STALL_SHARE_MAX = 0.1;
/** As a shell says it. */
const COULD_NOT_RUN = 127;

/** Turns what happens in one rollout into its evidence. It starts and stops nothing. */
export class Recorder {
  readonly evidence = noEvidence();
  /** Set once the rollout has been asked to stop. */
  interruption: "cancelled" | "shutdown" | undefined;
  #step: StepEvidence;
  #agent: AgentEnding | undefined;
  #lingering: { step: StepEvidence; ending: Promise<AgentEnding> } | undefined;

  constructor(
    private readonly workspace: Pick<Workspace, "isOverfull">,
    private readonly plan: Plan | undefined,
  ) {
    const [first, ...later] = plan?.steps ?? [];
    this.#step = emptyStep(first?.name);
    this.evidence.steps = [this.#step, ...later.map(({ name }) => emptyStep(name))];
    this.evidence.combine = plan?.combine ?? "mean";
    this.evidence.reward_key = plan?.reward_key ?? null;
  }

  /** The step in hand. */
  get step(): StepEvidence {
    return this.#step;
  }

  beginStep(index: number): void {
    this.#step = this.evidence.steps[index] ?? this.#step;
  }

  warn(message: string): void {
    const { details } = this.evidence;
    if (!details.warnings?.includes(message)) details.warnings = [...(details.warnings ?? []), message];
  }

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

  /** An edit outweighs any other fault, which it may have caused. */
  recordEdit(file: string): void {
    const message = `${file} was edited after its recipe was read. Change it back and resume, or start a new run (a controller reads its recipes when it starts)`;
    this.evidence.infrastructure_fault = { reason: "grader_changed", message };
  }

  /** `lingering` is the agent's whole ending, if its leftovers live on. */
  recordAgent(agent: AgentEnding, lingering?: Promise<AgentEnding>, step = this.#step): void {
    const { evidence } = this;
    this.#agent = agent;
    this.#lingering = lingering && { step, ending: lingering };
    step.outcome = outcomeToJson(agent.outcome);
    const isOverfull = this.workspace.isOverfull && agent.outcome.cause === "capped";
    step.failure = isOverfull
      ? { reason: "agent_disk", message: REASON_WORDS.agent_disk }
      : (agent.failure ?? null);
    evidence.outcome = step.outcome;
    evidence.leftovers = [...(agent.leftovers ?? [])];
    evidence.infrastructure_fault ??= agent.infrastructureFault ?? null;
    Object.assign(evidence.details, agent.details);
    for (const warning of agent.warnings ?? []) this.warn(warning);
  }

  /** To be called once the last agent's leftovers have been stopped. */
  async recordLingering(): Promise<void> {
    if (!this.#lingering) return;
    const { step } = this.#lingering;
    const ending = await this.#lingering.ending;
    // The agent had finished, and the check may have killed its keeper.
    if (!(this.plan?.sandbox && ending.outcome.cause === "lost")) this.recordAgent(ending, undefined, step);
  }

  /** Whatever else went wrong may have come of an eviction or a lost node, so that outweighs it. */
  recordSandboxLosses(losses: readonly Loss[]): void {
    const lost = losses.find(({ limit }) => !limit);
    if (lost && !this.interruption)
      this.evidence.infrastructure_fault = { reason: "agent_lost", message: lost.message };
  }

  /** The sandbox went over a limit and ended as a whole, so nothing is left to check. */
  recordEndedSandbox({ limit, message }: Loss, check: Check | undefined): void {
    const { outcome } = this.#step;
    this.warn(message);
    if (outcome?.cause === "memory" || outcome?.cause === "capped" || !check) {
      if (check) this.#step.reward_file = { reward: 0 };
      return;
    }
    const ending = outcomeToJson(unmeasuredOutcome(limit === "disk" ? "capped" : "memory", true));
    this.#step.check = { outcome: ending, reward_file: null, faults: check.faults ?? "agent" };
  }

  warnOfRefusedHosts(): void {
    // The controls have said what a host that the check was refused means.
    const { check: _, ...others } = this.evidence.details.sandbox?.hosts_by_stage ?? {};
    const refused = [...new Set(Object.values(others).flatMap((hosts) => hosts.refused ?? []))];
    if (refused.length > 0)
      this.warn(`its sandbox refused ${refused.slice(0, 5).join(", ")}; --network allows hosts`);
  }

  recordUnstoppedAgent(): void {
    this.evidence.is_clean = false;
    if (this.plan?.sandbox) this.blame("agent_lost", "its processes could not be stopped");
  }

  recordBrokenStep(problem: string): void {
    const message = `the step ${this.#step.name} could not begin: ${problem}`;
    this.#step.failure = { reason: "agent_failed", message };
  }

  async recordAgentsReward(readReward: () => Promise<RewardFile>): Promise<void> {
    try {
      this.#step.reward_file = await readReward();
    } catch (error) {
      this.#step.reward_file = { problem: messageOf(error) };
    }
    const file = this.#step.reward_file;
    if (file && "problem" in file) this.warn(`the agent gave no reward: ${file.problem}`);
  }

  recordFailureToStart(error: unknown): void {
    const { interruption } = this;
    const lost = error instanceof KeeperError ? error.outcome : undefined;
    this.recordAgent({ outcome: lost ?? unmeasuredOutcome(interruption ?? "spawn-failed", true) });
    if (lost || interruption) return;
    if (error instanceof InfrastructureError) this.blame(error.reason, error.message);
    else this.blame("agent_not_started", `${CAUSE_MESSAGES["spawn-failed"]}: ${messageOf(error)}`);
    // In a task's own image, it says nothing of the other tasks.
    if (error instanceof SpawnError && error.step === "command" && !this.plan?.sandbox?.layout)
      this.evidence.details.spawn_error = error.code;
  }

  /** For a check that gave no outcome to score. */
  recordCheckFailure(error: unknown, { faults = "agent" }: Pick<Check, "faults">): void {
    const { evidence, interruption } = this;
    if (error instanceof KeeperError && error.outcome?.clean === false) evidence.is_clean = false;
    if (interruption) this.blame(interruption, CAUSE_MESSAGES[interruption]);
    else if (error instanceof InfrastructureError) this.blame(error.reason, error.message);
    else if (this.plan?.sandbox && error instanceof SpawnError && !error.step.startsWith("std")) {
      // In a sandbox, an agent can remove the shell, or the folder that its check starts in.
      this.#step.check = { outcome: outcomeToJson(exitOutcome(COULD_NOT_RUN)), reward_file: null, faults };
      this.warn(error.message);
    } else this.blame("check_not_started", `check failed: ${messageOf(error)}`);
  }

  /** The keepers ended its trees when their owner died, but nobody was there to read an exit. */
  recordLoss({ cause }: PastLaunch, isClean: boolean): void {
    this.recordAgent({ outcome: unmeasuredOutcome(cause ?? "lost", isClean) });
    const isExplained = cause === "timeout" || cause === "memory" || cause === "processes";
    // A saved timeout needs nothing more to be scored, and must not earn the agent another try.
    if (!isExplained || this.plan?.steps.some(isGraded))
      this.blame("controller_lost", CAUSE_MESSAGES[isExplained ? cause : "lost"]);
  }
}

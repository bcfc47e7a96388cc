import type { PastLaunch, Ticket, Work } from "../../controller/ports.js";
import { NO_CALLS } from "../../rollout/calls.js";
import { type Evidence, noEvidence, type Written } from "../../rollout/evidence.js";
import { type Mishap, REASON_WORDS } from "../../rollout/reasons.js";
import { CAUSE_MESSAGES, scriptEnding } from "../../rollout/report.js";
import type { SandboxFacts } from "../../rollout/sandbox-settings.js";
import { mishapOf, verdict } from "../../rollout/verdict.js";
import { formatDuration } from "../../rollout/wording.js";
import { deferred } from "../../scope/deferred.js";
import { messageOf } from "../../scope/message.js";
import { Scope } from "../../scope/scope.js";
import type { StopOptions, Stoppable } from "../../scope/stoppable.js";
import { KeeperError, SpawnError } from "../../tree/errors.js";
import { type Cause, type Outcome, outcomeToJson, unmeasuredOutcome } from "../../tree/outcome.js";
import type { AgentEnding } from "./agent.js";
import { closeLogs } from "./close-logs.js";
import type { HostRecord } from "./host-watch.js";
import { MishapError } from "./mishap.js";
import type { LocalRunnerOptions } from "./options.js";
import type { Space } from "./place.js";
import type { Plan, RoundContext, Script } from "./plan.js";
import { SandboxSpace } from "./sandbox-space.js";
import { Stages } from "./stages.js";
import { Workspace } from "./workspace.js";

/** Of a stage's time. A longer stall of Reins could have caused its timeout. */
const STALL_SHARE_MAX = 0.1;

/** An error can quote a path of the agent's making. */
const QUOTED_LENGTH_MAX = 300;

/** As a shell says it. */
const COULD_NOT_RUN = 127;

const isSuccess = ({ cause, exitCode }: Outcome): boolean => cause === "exit" && exitCode === 0;
const endingOf = (outcome: Outcome): string => `it ${scriptEnding(outcomeToJson(outcome))}`;

/** After a crash, what is on disk tells where it ran, whatever its recipe says now. */
function spaceFor(token: string, plan: Plan | undefined, isRecovery: boolean): Space {
  const isSandbox = isRecovery ? SandboxSpace.exists(token) : plan?.sandbox;
  return isSandbox ? new SandboxSpace(token, plan?.sandbox) : new Workspace(token);
}

/** One rollout on this machine: setup, agent, check and teardown, each an owned tree. It gathers the evidence. */
export class LocalWork implements Work {
  readonly finished: Promise<Evidence>;
  readonly #id: string;
  readonly #options: LocalRunnerOptions;
  readonly #space: Space;
  readonly #stages: Stages;
  readonly #trees = new Scope<Stoppable>();
  /** Apart from the rest, because teardown runs after they were stopped. Only force cuts it short. */
  readonly #teardown = new Scope<Stoppable>();
  readonly #decided = deferred<Cause>();
  readonly #evidence = noEvidence();
  readonly #warnings: string[] = [];
  #host: HostRecord | undefined;
  #interruption: "cancelled" | "shutdown" | undefined;
  #isOver = false;
  /** The kernel ends all that is in a sandbox along with it, whatever became of the keepers there. */
  #isEmptied = false;
  readonly #interrupted = new AbortController();
  readonly #plan: Plan | undefined;
  /** Why there is no plan. */
  readonly #unplanned: unknown;
  #keptBytes = 0;
  #agent: AgentEnding | undefined;
  #lingering: Promise<AgentEnding> | undefined;

  /** With `past`, nothing is launched: it reports that launch lost and cleans up after it. */
  constructor(
    ticket: Ticket,
    options: LocalRunnerOptions,
    plan: (() => Plan) | undefined,
    past?: PastLaunch,
  ) {
    this.#id = ticket.id;
    this.#options = options;
    try {
      this.#plan = plan?.();
    } catch (error) {
      this.#unplanned = error;
    }
    this.#space = spaceFor(ticket.token, this.#plan, past !== undefined);
    this.#stages = new Stages(ticket.id, this.#space, options);
    // A turn later, so that its owner holds it before anything starts.
    this.finished = Promise.resolve().then(() => this.#run(past));
  }

  get decided(): Promise<Cause> {
    return this.#decided.promise;
  }

  cap(): void {
    this.#stages.capAgent();
  }

  async stop(options: StopOptions = {}): Promise<void> {
    if (this.#isOver && this.#space.isSandbox) return this.#isEmptied ? undefined : this.#closeSpace();
    if (this.#isOver && this.#trees.size + this.#teardown.size === 0) return;
    this.#interruption ??= options.cause === "shutdown" ? "shutdown" : "cancelled";
    this.#interrupted.abort();
    const stops = Promise.all([this.#trees.stop(options), options.force && this.#teardown.stop(options)]);
    await Promise.allSettled([stops, this.finished]);
    if (this.#space.isSandbox) return this.#isEmptied ? undefined : this.#closeSpace();
    await stops;
    await this.#teardown.stop(options);
  }

  async #run(past: PastLaunch | undefined): Promise<Evidence> {
    const isVacated = past && (await this.#space.isVacated());
    this.#host = this.#options.host?.begin();
    try {
      if (this.#unplanned) throw this.#unplanned;
      if (this.#plan && !past) await this.#attempt(this.#plan);
    } catch (error) {
      if (!past) this.#recordFailureToStart(error);
    }
    this.#host?.end();
    if (past) this.#recordLoss(past, isVacated === true);
    await this.#stopTrees();
    if (this.#plan) await this.#tearDown(this.#plan, past !== undefined);
    this.#plan?.onStage?.();
    await this.#conclude(past !== undefined);
    this.#isOver = true;
    return this.#evidence;
  }

  async #attempt(plan: Plan): Promise<void> {
    const { setup } = plan.scripts ?? {};
    const evidence = this.#evidence;
    evidence.reward_key = plan.reward_key ?? null;
    await this.#space.open(this.#interrupted);
    if (setup) {
      const { outcome } = await this.#stages.runScript("setup", setup, plan, this.#trees);
      if (!isSuccess(outcome)) {
        if (this.#interruption) throw new Error("interrupted");
        evidence.details.failed_script = "setup";
        return this.#blame("setup_failed", `setup failed: ${endingOf(outcome)}`);
      }
    }

    let isFirst = true;
    for await (const round of plan.rounds?.(this.#roundContext()) ?? [plan]) {
      if (plan.save_work && isFirst) await this.#stages.rememberWork();
      await this.#round(round).catch((error: unknown) => {
        if (isFirst || !(error instanceof SpawnError)) throw error;
        // It could start in an earlier round, so it has broken something itself.
        this.#evidence.failure = { reason: "agent_failed", message: error.message };
        this.#lingering = undefined;
      });
      isFirst = false;
    }
  }

  #roundContext(): RoundContext {
    const { logs, scriptEnv, env } = this.#options;
    return {
      space: this.#space,
      evidence: this.#evidence,
      inherited: scriptEnv ?? env,
      scope: this.#trees,
      signal: this.#interrupted.signal,
      log: (name) => this.#stages.log(name),
      warn: (message) => void (this.#warnings.includes(message) || this.#warnings.push(message)),
      keptFolder: () => {
        this.#evidence.details.files_dir ??= logs.prepare(this.#id, "files");
        return String(this.#evidence.details.files_dir);
      },
      countKept: (bytes) => {
        this.#keptBytes += bytes;
      },
    };
  }

  async #round(plan: Plan): Promise<void> {
    const { check } = plan.scripts ?? {};
    const evidence = this.#evidence;
    const { result, readReward, extendedMs } = await this.#stages.runAgent(
      plan,
      this.#trees,
      this.#decided.resolve,
    );
    const agent = "soFar" in result ? result.soFar : result;
    this.#lingering = "soFar" in result ? result.ending : undefined;
    evidence.extended_ms = extendedMs;
    this.#recordAgent(agent);
    evidence.is_clean &&= agent.outcome.clean;
    this.#blameStall(agent.outcome, 0);
    // The end of its sandbox will confirm the cleanup, but by then the check has been passed over.
    if (this.#space.isSandbox && !agent.outcome.clean)
      this.#blame("agent_lost", "its processes could not be stopped");
    if (mishapOf(evidence)) return;
    if (plan.save_work) await this.#saveWork();
    if (check) await this.#check(check, plan, agent.outcome);
    else this.#readAgentsReward(readReward);
    // On a full disk, neither a failure nor a missing reward says anything of the agent.
    if (this.#host?.wasFull()) this.#blame("disk_full", `the disk of ${this.#options.host?.folder} is full`);
  }

  async #check(script: Script, plan: Plan, agent: Outcome): Promise<void> {
    const evidence = this.#evidence;
    const stalledMs = this.#host?.stalledMs() ?? 0;
    const faults = plan.check_faults ?? "agent";
    try {
      const { outcome, readReward } = await this.#stages.runScript("check", script, plan, this.#trees, agent);
      if (outcome.cause === "cancelled" || outcome.cause === "shutdown") throw new Error(outcome.cause);
      if (outcome.cause === "lost" && !script.reachesKeeper)
        return this.#blame("check_lost", `check failed: ${endingOf(outcome)}`);
      evidence.check = {
        outcome: outcomeToJson(outcome),
        written: readReward(),
        faults,
        ignores_exit: script.ignoresExit,
      };
      this.#blameStall(outcome, stalledMs);
    } catch (error) {
      if (error instanceof KeeperError && error.outcome?.clean === false) evidence.is_clean = false;
      if (this.#interruption) this.#blame(this.#interruption, CAUSE_MESSAGES[this.#interruption]);
      else if (error instanceof MishapError) this.#blame(error.reason, error.message);
      else if (this.#space.isSandbox && error instanceof SpawnError && !error.step.startsWith("std")) {
        // An agent can remove the shell, or the folder that its check starts in.
        const outcome = { ...unmeasuredOutcome("exit", true), exitCode: COULD_NOT_RUN };
        evidence.check = { outcome: outcomeToJson(outcome), written: null, faults };
        this.#warnings.push(error.message);
      } else this.#blame("check_not_started", `check failed: ${messageOf(error)}`);
    }
  }

  #readAgentsReward(readReward: () => Written): void {
    try {
      this.#evidence.written = readReward();
    } catch (error) {
      this.#evidence.written = { problem: messageOf(error) };
    }
    const { written } = this.#evidence;
    if (written && "problem" in written) this.#warnings.push(`the agent gave no reward: ${written.problem}`);
  }

  /** A failure is a warning, or an agent could shed a bad score by leaving a file that cannot be read. */
  async #saveWork(): Promise<void> {
    try {
      const log = await this.#stages.saveWork(this.#trees);
      this.#evidence.details.diff_file = log.path;
    } catch (error) {
      this.#warnings.push(`its work could not be saved: ${messageOf(error).slice(0, QUOTED_LENGTH_MAX)}`);
    }
  }

  async #stopTrees(): Promise<void> {
    // A failure shows in the outcomes, and the scope keeps the tree for `stop` to retry.
    if (this.#trees.size > 0) {
      await this.#trees.stop({ cause: "completed" }).catch(() => {
        this.#evidence.is_clean = false;
      });
    }
    const ending = await this.#lingering;
    // Its own part was over by then, and its check may have done that.
    if (ending && !(this.#space.isSandbox && ending.outcome.cause === "lost")) this.#recordAgent(ending);
  }

  async #tearDown(plan: Plan, isRecovery: boolean): Promise<void> {
    const script = plan.scripts?.teardown;
    if (!script) return;
    try {
      if (isRecovery) await this.#space.reopen();
      const { outcome } = await this.#stages.runScript(
        "teardown",
        script,
        plan,
        this.#teardown,
        this.#agent?.outcome,
      );
      if (!isSuccess(outcome)) throw new Error(endingOf(outcome));
    } catch (error) {
      // The reward was fairly earned by then, so it stands.
      this.#warnings.push(`teardown failed: ${messageOf(error)}`);
    }
  }

  async #conclude(isRecovery: boolean): Promise<void> {
    const evidence = this.#evidence;
    const outcomes = await Promise.all(this.#stages.scriptOutcomes);
    if (this.#agent && !isRecovery) outcomes.push(this.#agent.outcome);
    if (outcomes.some(({ clean }) => !clean)) evidence.is_clean = false;
    await this.#closeSpace().catch(() => {
      evidence.is_clean = false;
    });
    if (this.#isEmptied && !isRecovery) evidence.is_clean = true;
    if (evidence.outcome && !isRecovery) evidence.outcome.clean = evidence.is_clean;
    else if (evidence.outcome) evidence.outcome.clean &&= evidence.is_clean;
    const refused = (evidence.details.sandbox as SandboxFacts | undefined)?.refused_hosts ?? [];
    if (refused.length > 0)
      this.#warnings.push(`its sandbox refused ${refused.slice(0, 5).join(", ")}; --network allows hosts`);
    const logs = closeLogs(this.#stages.logs, evidence, this.#warnings);

    // Only to choose what to keep. The queue gives the verdict, since only it knows the calls.
    const { state, reward } = verdict(evidence, NO_CALLS);
    await this.#leaveWorkspace(state === "failed" || reward === 0);
    const sizes = isRecovery ? this.#options.logs.sizesOf(this.#id) : logs.sizes;
    if (this.#keptBytes > 0) sizes.push(this.#keptBytes);
    // If the store cannot be written, saving the report fails too, and says so.
    this.#options.logs.keep(this.#id, sizes, state === "failed", logs.takenBytes).catch(() => {});
    this.#warnings.push(...(this.#agent?.warnings ?? []));
    if (this.#warnings.length > 0) evidence.details.warnings = this.#warnings;
  }

  async #closeSpace(): Promise<void> {
    await this.#space.close(this.#evidence.details, (this.#plan?.keep ?? "none") !== "none");
    this.#isEmptied = this.#space.isSandbox;
  }

  async #leaveWorkspace(isFailure: boolean): Promise<void> {
    const keep = this.#plan?.keep;
    if (keep === "all" || (keep === "failed" && isFailure)) {
      this.#evidence.details.workdir = this.#space.workdir;
      return;
    }
    await this.#space
      .remove(this.#evidence.is_clean && (this.#isEmptied || this.#agent?.outcome.clean !== false))
      .catch((error) => {
        this.#warnings.push(`its work folder could not be removed: ${messageOf(error)}`);
      });
  }

  /** The first mishap stands. */
  #blame(reason: Mishap, message: string): void {
    this.#evidence.mishap ??= { reason, message };
  }

  /** A stage that prints, or calls the model, waits for Reins. */
  #blameStall({ cause, durationMs }: Outcome, stalledBeforeMs: number): void {
    const stalledMs = cause === "timeout" ? (this.#host?.stalledMs() ?? 0) - stalledBeforeMs : 0;
    if (stalledMs > STALL_SHARE_MAX * (durationMs ?? 0))
      this.#blame(
        "reins_stalled",
        `it timed out while Reins was suspended or blocked for ${formatDuration(stalledMs)}`,
      );
  }

  #recordAgent(agent: AgentEnding): void {
    const evidence = this.#evidence;
    this.#agent = agent;
    evidence.outcome = outcomeToJson(agent.outcome);
    evidence.leftovers = [...(agent.leftovers ?? [])];
    const isOverfull = this.#space.isOverfull && agent.outcome.cause === "capped";
    evidence.failure = isOverfull
      ? { reason: "agent_disk", message: REASON_WORDS.agent_disk }
      : (agent.failure ?? null);
    evidence.mishap ??= agent.mishap ?? null;
    Object.assign(evidence.details, agent.details);
  }

  #recordFailureToStart(error: unknown): void {
    const lost = error instanceof KeeperError ? error.outcome : undefined;
    this.#recordAgent({ outcome: lost ?? unmeasuredOutcome(this.#interruption ?? "spawn-failed", true) });
    if (lost || this.#interruption) return;
    // The first mishap stands.
    if (error instanceof MishapError) this.#blame(error.reason, error.message);
    this.#blame("agent_not_started", `${CAUSE_MESSAGES["spawn-failed"]}: ${messageOf(error)}`);
    // In a task's own image, it says nothing of the other tasks.
    if (error instanceof SpawnError && error.step === "command" && !this.#plan?.rounds)
      this.#evidence.details.spawn_error = error.code;
  }

  /** The keepers ended its trees when their owner died, but nobody was there to read an exit. */
  #recordLoss({ cause }: PastLaunch, isClean: boolean): void {
    this.#recordAgent({ outcome: unmeasuredOutcome(cause ?? "lost", isClean) });
    const isExplained = cause === "timeout" || cause === "memory" || cause === "processes";
    // A saved timeout needs nothing more to be scored, and must not earn the agent another try.
    if (!isExplained || this.#plan?.scripts?.check || this.#plan?.rounds)
      this.#blame("controller_lost", CAUSE_MESSAGES[isExplained ? cause : "lost"]);
  }
}

import type { AgentEnding } from "../agents/agent.js";
import type { PastLaunch, Ticket, Work } from "../controller/ports.js";
import type { SandboxFacts } from "../recipe/sandbox-settings.js";
import { Workspace } from "../sandboxes/host/workspace.js";
import type { Space } from "../sandboxes/place.js";
import { SandboxSpace } from "../sandboxes/sandbox-space.js";
import { deferred } from "../scope/deferred.js";
import { messageOf } from "../scope/message.js";
import { Scope } from "../scope/scope.js";
import type { StopOptions, Stoppable } from "../scope/stoppable.js";
import { NO_CALLS } from "../scoring/calls.js";
import type { Evidence } from "../scoring/evidence.js";
import { scriptEnding } from "../scoring/report.js";
import { infrastructureFaultOf, verdict } from "../scoring/verdict.js";
import { SpawnError } from "../tree/errors.js";
import { type Cause, type Outcome, outcomeToJson } from "../tree/outcome.js";
import { closeLogs } from "./close-logs.js";
import type { EditWatch } from "./edit-watch.js";
import { Findings } from "./findings.js";
import type { HostRecord } from "./host-watch.js";
import type { LocalRunnerOptions } from "./options.js";
import type { Plan, RoundContext, Script } from "./plan.js";
import { Stages } from "./stages.js";

/** An error can quote a path of the agent's making. */
const QUOTED_LENGTH_MAX = 300;

const isSuccess = ({ cause, exitCode }: Outcome): boolean => cause === "exit" && exitCode === 0;
const endingOf = (outcome: Outcome): string => `it ${scriptEnding(outcomeToJson(outcome))}`;

/** After a crash, what is on disk tells where it ran, whatever its recipe says now. */
function spaceFor(token: string, plan: Plan | undefined, isRecovery: boolean): Space {
  const isSandbox = isRecovery ? SandboxSpace.exists(token) : plan?.sandbox;
  return isSandbox ? new SandboxSpace(token, plan?.sandbox) : new Workspace(token);
}

/** One rollout on this machine: setup, agent, check and teardown, in that order, each an owned tree. */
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
  readonly #findings: Findings;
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
    this.#findings = new Findings(this.#space, this.#plan);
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
      if (this.#plan && !past) await this.#attemptUnedited(this.#plan, this.#plan.editWatches ?? []);
    } catch (error) {
      if (!past) this.#findings.recordFailureToStart(error, this.#interruption);
    }
    this.#host?.end();
    if (past) this.#findings.recordLoss(past, isVacated === true);
    await this.#stopTrees();
    if (this.#plan) await this.#tearDown(this.#plan, past !== undefined);
    this.#plan?.onStage?.();
    await this.#conclude(past !== undefined);
    this.#isOver = true;
    return this.#findings.evidence;
  }

  async #attemptUnedited(plan: Plan, [watch, ...others]: readonly EditWatch[]): Promise<void> {
    if (!watch) return this.#attempt(plan);
    const edited = await watch.during(() => this.#attemptUnedited(plan, others));
    if (edited !== undefined) this.#findings.recordEdit(edited);
  }

  async #attempt(plan: Plan): Promise<void> {
    const { setup } = plan.scripts ?? {};
    const { evidence } = this.#findings;
    evidence.reward_key = plan.reward_key ?? null;
    this.#options.logs.discardEarlier(this.#id);
    await this.#space.open(this.#interrupted);
    if (setup) {
      const { outcome } = await this.#stages.runScript("setup", setup, plan, this.#trees);
      if (!isSuccess(outcome)) {
        if (this.#interruption) throw new Error("interrupted");
        evidence.details.failed_script = "setup";
        return this.#findings.blame("setup_failed", `setup failed: ${endingOf(outcome)}`);
      }
    }

    let isFirst = true;
    for await (const round of plan.rounds?.(this.#roundContext()) ?? [plan]) {
      if (plan.save_work && isFirst) await this.#stages.rememberWork();
      await this.#round(round).catch((error: unknown) => {
        if (isFirst || !(error instanceof SpawnError)) throw error;
        // It could start in an earlier round, so it has broken something itself.
        evidence.failure = { reason: "agent_failed", message: error.message };
        this.#lingering = undefined;
      });
      isFirst = false;
    }
  }

  #roundContext(): RoundContext {
    const { logs, scriptEnv, env } = this.#options;
    const { evidence, warnings } = this.#findings;
    return {
      space: this.#space,
      evidence,
      inherited: scriptEnv ?? env,
      scope: this.#trees,
      signal: this.#interrupted.signal,
      log: (name) => this.#stages.log(name),
      warn: (message) => void (warnings.includes(message) || warnings.push(message)),
      keptFolder: () => {
        evidence.details.files_dir ??= logs.prepare(this.#id, "files");
        return String(evidence.details.files_dir);
      },
      countKept: (bytes) => {
        this.#keptBytes += bytes;
      },
    };
  }

  async #round(plan: Plan): Promise<void> {
    const { check } = plan.scripts ?? {};
    const { evidence } = this.#findings;
    const { result, readReward, extendedMs } = await this.#stages.runAgent(
      plan,
      this.#trees,
      this.#decided.resolve,
    );
    const agent = "soFar" in result ? result.soFar : result;
    this.#lingering = "soFar" in result ? result.ending : undefined;
    evidence.extended_ms = extendedMs;
    this.#findings.recordAgent(agent);
    evidence.is_clean &&= agent.outcome.clean;
    this.#findings.blameStall(agent.outcome, this.#stalledMs());
    // The end of its sandbox will confirm the cleanup, but by then the check has been passed over.
    if (this.#space.isSandbox && !agent.outcome.clean)
      this.#findings.blame("agent_lost", "its processes could not be stopped");
    if (infrastructureFaultOf(evidence)) return;
    if (plan.save_work) await this.#saveWork();
    if (check) await this.#check(check, plan, agent.outcome);
    else this.#findings.recordAgentsReward(readReward);
    // On a full disk, neither a failure nor a missing reward says anything of the agent.
    if (this.#host?.wasFull())
      this.#findings.blame("disk_full", `the disk of ${this.#options.host?.folder} is full`);
  }

  async #check(script: Script, plan: Plan, agent: Outcome): Promise<void> {
    const { evidence } = this.#findings;
    const stalledBeforeMs = this.#stalledMs();
    const faults = plan.check_faults ?? "agent";
    try {
      const { outcome, readReward } = await this.#stages.runScript("check", script, plan, this.#trees, agent);
      if (outcome.cause === "cancelled" || outcome.cause === "shutdown") throw new Error(outcome.cause);
      if (outcome.cause === "lost" && !script.reachesKeeper)
        return this.#findings.blame("check_lost", `check failed: ${endingOf(outcome)}`);
      evidence.check = {
        outcome: outcomeToJson(outcome),
        written: readReward(),
        faults,
        ignores_exit: script.ignoresExit,
      };
      this.#findings.blameStall(outcome, this.#stalledMs() - stalledBeforeMs);
    } catch (error) {
      this.#findings.recordCheckFailure(error, this.#interruption, faults);
    }
  }

  #stalledMs(): number {
    return this.#host?.stalledMs() ?? 0;
  }

  /** A failure is a warning, or an agent could shed a bad score by leaving a file that cannot be read. */
  async #saveWork(): Promise<void> {
    try {
      const log = await this.#stages.saveWork(this.#trees);
      this.#findings.evidence.details.diff_file = log.path;
    } catch (error) {
      this.#findings.warnings.push(
        `its work could not be saved: ${messageOf(error).slice(0, QUOTED_LENGTH_MAX)}`,
      );
    }
  }

  async #stopTrees(): Promise<void> {
    // A failure shows in the outcomes, and the scope keeps the tree for `stop` to retry.
    if (this.#trees.size > 0) {
      await this.#trees.stop({ cause: "completed" }).catch(() => {
        this.#findings.evidence.is_clean = false;
      });
    }
    const ending = await this.#lingering;
    // Its own part was over by then, and its check may have done that.
    if (ending && !(this.#space.isSandbox && ending.outcome.cause === "lost"))
      this.#findings.recordAgent(ending);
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
        this.#findings.agent?.outcome,
      );
      if (!isSuccess(outcome)) throw new Error(endingOf(outcome));
    } catch (error) {
      // The reward was fairly earned by then, so it stands.
      this.#findings.warnings.push(`teardown failed: ${messageOf(error)}`);
    }
  }

  async #conclude(isRecovery: boolean): Promise<void> {
    const { evidence, warnings, agent } = this.#findings;
    const outcomes = await Promise.all(this.#stages.scriptOutcomes);
    if (agent && !isRecovery) outcomes.push(agent.outcome);
    if (outcomes.some(({ clean }) => !clean)) evidence.is_clean = false;
    await this.#closeSpace().catch(() => {
      evidence.is_clean = false;
    });
    if (this.#isEmptied && !isRecovery) evidence.is_clean = true;
    if (evidence.outcome && !isRecovery) evidence.outcome.clean = evidence.is_clean;
    else if (evidence.outcome) evidence.outcome.clean &&= evidence.is_clean;
    const refused = (evidence.details.sandbox as SandboxFacts | undefined)?.refused_hosts ?? [];
    if (refused.length > 0)
      warnings.push(`its sandbox refused ${refused.slice(0, 5).join(", ")}; --network allows hosts`);
    const logs = closeLogs(this.#stages.logs, evidence, warnings, this.#options.logs.emptyFile);

    const keep = this.#plan?.keep;
    if (keep === "all") evidence.details.workdir = this.#space.workdir;
    // The queue gives the verdict, since only it knows the calls.
    else if (keep === "failed") evidence.held_workdir = this.#space.workdir;
    else await this.dropWorkdir();
    const { state } = verdict(evidence, NO_CALLS);
    const sizes = isRecovery ? this.#options.logs.sizesOf(this.#id) : logs.sizes;
    if (this.#keptBytes > 0) sizes.push(this.#keptBytes);
    // If the store cannot be written, saving the report fails too, and says so.
    this.#options.logs.keep(this.#id, sizes, state === "failed", logs.takenBytes).catch(() => {});
    warnings.push(...(agent?.warnings ?? []));
    if (warnings.length > 0) evidence.details.warnings = warnings;
  }

  async #closeSpace(): Promise<void> {
    await this.#space.close(this.#findings.evidence.details, (this.#plan?.keep ?? "none") !== "none");
    this.#isEmptied = this.#space.isSandbox;
  }

  async dropWorkdir(): Promise<void> {
    await this.#space
      .remove(
        this.#findings.evidence.is_clean &&
          (this.#isEmptied || this.#findings.agent?.outcome.clean !== false),
      )
      .catch((error) => {
        this.#findings.warnings.push(`its work folder could not be removed: ${messageOf(error)}`);
      });
  }
}

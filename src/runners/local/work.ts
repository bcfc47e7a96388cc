import type { PastLaunch, Ticket, Work } from "../../controller/ports.js";
import type { Report } from "../../rollout/report.js";
import { deferred } from "../../scope/deferred.js";
import { messageOf } from "../../scope/message.js";
import { Scope } from "../../scope/scope.js";
import type { StopCause, StopOptions, Stoppable } from "../../scope/stoppable.js";
import { KeeperError, SpawnError } from "../../tree/errors.js";
import { type Cause, outcomeToJson, unmeasuredOutcome } from "../../tree/outcome.js";
import type { AgentEnding } from "./agent.js";
import { agentError, scriptEnding } from "./endings.js";
import type { LocalRunnerOptions } from "./options.js";
import { readReward } from "./reward-file.js";
import { type Evidence, hadFairTry, rewardOfCheck, score } from "./scoring.js";
import { type Plan, type ScriptName, Stages } from "./stages.js";
import { Workspace } from "./workspace.js";

/** One rollout on this machine: setup, agent, check and teardown, each an owned tree. */
export class LocalWork implements Work {
  readonly finished: Promise<Report>;
  readonly #id: string;
  readonly #options: LocalRunnerOptions;
  readonly #workspace: Workspace;
  readonly #stages: Stages;
  readonly #trees = new Scope<Stoppable>();
  /** Apart from the rest, because teardown runs after they were stopped. Only force cuts it short. */
  readonly #teardown = new Scope<Stoppable>();
  readonly #decided = deferred<Cause>();
  readonly #evidence: Evidence = { reward: null, isClean: true };
  readonly #details: Record<string, unknown> = {};
  readonly #warnings: string[] = [];
  #interruption: StopCause | undefined;
  #isOver = false;
  #plan: Plan | undefined;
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
    this.#workspace = new Workspace(ticket.token);
    this.#stages = new Stages(ticket.id, this.#workspace, options);
    // A turn later, so that its owner holds it before anything starts.
    this.finished = Promise.resolve().then(() => this.#live(plan, past));
  }

  get decided(): Promise<Cause> {
    return this.#decided.promise;
  }

  async stop(options: StopOptions = {}): Promise<void> {
    if (this.#isOver && this.#trees.size + this.#teardown.size === 0) return;
    this.#interruption ??= options.cause ?? "cancelled";
    const stops = Promise.all([this.#trees.stop(options), options.force && this.#teardown.stop(options)]);
    await Promise.allSettled([stops, this.finished]);
    await stops;
    await this.#teardown.stop(options);
  }

  async #live(plan: (() => Plan) | undefined, past: PastLaunch | undefined): Promise<Report> {
    if (past) this.#recordLoss(past, await this.#workspace.isVacated());
    try {
      this.#plan = plan?.();
      if (this.#plan && !past) await this.#attempt(this.#plan);
    } catch (error) {
      if (!past) this.#recordFailureToStart(error);
    }
    await this.#stopTrees();
    if (this.#plan) await this.#tearDown(this.#plan);
    const report = await this.#conclude(past !== undefined);
    this.#isOver = true;
    return report;
  }

  async #attempt(plan: Plan): Promise<void> {
    const { setup, check } = this.#options.scripts ?? {};
    const evidence = this.#evidence;
    this.#workspace.create();
    if (setup) {
      const { outcome } = await this.#stages.runScript("setup", setup, plan, this.#trees);
      if (outcome.cause !== "exit" || outcome.exitCode !== 0) {
        if (this.#interruption) throw new Error("interrupted");
        return this.#blame("setup", `it ${scriptEnding(outcome)}`);
      }
    }

    const { result, rewardFile } = await this.#stages.runAgent(plan, this.#trees, this.#decided.resolve);
    evidence.agent = "soFar" in result ? result.soFar : result;
    if ("soFar" in result) this.#lingering = result.ending;
    if (!hadFairTry(evidence.agent) || !evidence.agent.outcome.clean) return;
    try {
      evidence.reward = check
        ? rewardOfCheck(
            await this.#stages.runScript("check", check, plan, this.#trees, evidence.agent.outcome),
          )
        : readReward(rewardFile);
      evidence.fault ??= this.#workspace.diskFault();
    } catch (error) {
      if (error instanceof KeeperError && error.outcome?.clean === false) evidence.isClean = false;
      if (check) this.#blame("check", this.#interruption ? "it was interrupted" : messageOf(error));
      else this.#warnings.push(`the agent gave no reward: ${messageOf(error)}`);
    }
  }

  async #stopTrees(): Promise<void> {
    // A failure shows in the outcomes, and the scope keeps the tree for `stop` to retry.
    if (this.#trees.size > 0) {
      await this.#trees.stop({ cause: "completed" }).catch(() => {
        this.#evidence.isClean = false;
      });
    }
    if (this.#lingering) this.#evidence.agent = await this.#lingering;
  }

  async #tearDown(plan: Plan): Promise<void> {
    const script = this.#options.scripts?.teardown;
    if (!script) return;
    try {
      const agent = this.#evidence.agent?.outcome;
      const { outcome } = await this.#stages.runScript("teardown", script, plan, this.#teardown, agent);
      if (outcome.cause !== "exit" || outcome.exitCode !== 0) throw new Error(`it ${scriptEnding(outcome)}`);
    } catch (error) {
      // The reward was fairly earned by then, so it stands.
      this.#warnings.push(`teardown failed: ${messageOf(error)}`);
    }
  }

  async #conclude(isRecovery: boolean): Promise<Report> {
    const evidence = this.#evidence;
    const { logs, scriptOutcomes } = this.#stages;
    const outcomes = await Promise.all(scriptOutcomes);
    if (evidence.agent && !isRecovery) outcomes.push(evidence.agent.outcome);
    if (outcomes.some(({ clean }) => !clean)) evidence.isClean = false;
    for (const [name, log] of logs) {
      log.close();
      if (log.failure) evidence.fault ??= `could not write ${log.path}: ${log.failure.message}`;
      if (log.isTruncated) this.#warnings.push(`its ${name} log reached the cap, and the middle is left out`);
      if (name in (this.#options.scripts ?? {}) && log.tail) this.#details[`${name}_tail`] = log.tail;
    }

    const verdict = score(evidence);
    await this.#leaveWorkspace(verdict.state === "failed" || verdict.reward === 0);
    const sizes = isRecovery
      ? this.#options.logs.sizesOf(this.#id)
      : Array.from(logs.values(), (log) => log.bytes);
    // If the store cannot be written, saving the report fails too, and says so.
    this.#options.logs.keep(this.#id, sizes, verdict.state === "failed").catch(() => {});
    this.#warnings.push(...(evidence.agent?.warnings ?? []));
    if (this.#warnings.length > 0) this.#details.warnings = this.#warnings;
    const { agent } = evidence;
    return {
      outcome: agent
        ? outcomeToJson({ ...agent.outcome, clean: agent.outcome.clean && evidence.isClean })
        : null,
      leftovers: [...(agent?.leftovers ?? [])],
      stdout_tail: logs.get("stdout")?.tail ?? "",
      stderr_tail: logs.get("stderr")?.tail ?? "",
      stdout_file: logs.get("stdout")?.path ?? null,
      stderr_file: logs.get("stderr")?.path ?? null,
      details: { ...agent?.details, ...this.#details },
      ...verdict,
    };
  }

  async #leaveWorkspace(isFailure: boolean): Promise<void> {
    const { keep = "none" } = this.#options;
    if (keep === "all" || (keep === "failed" && isFailure)) {
      this.#details.workdir = this.#workspace.workdir;
      return;
    }
    await this.#workspace
      .remove(this.#evidence.isClean && this.#evidence.agent?.outcome.clean !== false)
      .catch((error) => {
        this.#warnings.push(`its work folder could not be removed: ${messageOf(error)}`);
      });
  }

  #blame(script: ScriptName, reason: string): void {
    this.#evidence.fault = `${script} failed: ${reason}`;
    this.#details.failed_script = script;
  }

  #recordFailureToStart(error: unknown): void {
    if (error instanceof KeeperError && error.outcome) {
      this.#evidence.agent = { outcome: error.outcome, isInfrastructureFault: true };
      return;
    }
    const cause = this.#interruption ?? "spawn-failed";
    const outcome = unmeasuredOutcome(cause, true);
    this.#evidence.agent = { outcome, isInfrastructureFault: true };
    if (this.#interruption) return;
    const words = `local subprocess spawn failed: ${messageOf(error)}`;
    this.#evidence.agent = { ...this.#evidence.agent, error: words };
    if (error instanceof SpawnError && error.step === "command") this.#details.spawn_error = error.code;
  }

  /** The keepers ended its trees when their owner died, but nobody was there to read an exit. */
  #recordLoss({ cause }: PastLaunch, isClean: boolean): void {
    const lost = unmeasuredOutcome("lost", isClean);
    const isExplained = cause === "timeout" || cause === "memory" || cause === "processes";
    const outcome = { ...lost, cause: cause ?? "lost" };
    this.#evidence.agent = {
      outcome,
      error: agentError(isExplained ? outcome : lost) ?? undefined,
      // A saved timeout needs nothing more to be scored, and must not earn the agent another try.
      isInfrastructureFault: !isExplained || this.#options.scripts?.check !== undefined,
    };
  }
}

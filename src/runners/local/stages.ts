import { setImmediate as nextTurn } from "node:timers/promises";
import type { LogName } from "../../rollout/logs.js";
import { fillPlaceholders } from "../../rollout/placeholders.js";
import type { ScriptName } from "../../rollout/recipe.js";
import type { Scope } from "../../scope/scope.js";
import type { Stoppable } from "../../scope/stoppable.js";
import type { Cause, Outcome } from "../../tree/outcome.js";
import type { AgentControls, AgentEnding, LingeringAgent } from "./agent.js";
import { CappedLog } from "./capped-log.js";
import { type Environment, requirePassable } from "./environment.js";
import { keepDeadlineFair } from "./fair-deadline.js";
import { outcomeOfRoot } from "./lingering.js";
import type { LocalRunnerOptions } from "./options.js";
import type { Plan, Script } from "./plan.js";
import { copyWork, diffCopies } from "./saved-work.js";
import type { StageFiles, Workspace } from "./workspace.js";

export interface ScriptRun {
  /** Of the script itself. What setup leaves running is not yet counted. */
  outcome: Outcome;
  rewardFile: string;
}

export interface AgentRun {
  result: AgentEnding | LingeringAgent;
  rewardFile: string;
  extendedMs: number;
}

/** Starts the programs of one rollout, each with its own files, variables and logs. */
export class Stages {
  readonly logs = new Map<LogName, CappedLog>();
  /** Of every script that was started, once its tree is gone. */
  readonly scriptOutcomes: Promise<Outcome>[] = [];
  /** While the agent is at work. */
  #controls: AgentControls | undefined;
  #isCapped = false;

  constructor(
    private readonly id: string,
    private readonly workspace: Workspace,
    private readonly shared: Omit<LocalRunnerOptions, "plan">,
  ) {}

  async runAgent(plan: Plan, scope: Scope<Stoppable>, decide: (cause: Cause) => void): Promise<AgentRun> {
    const { agent, agentView, scriptView, limits, calls } = plan;
    const hidesFields = scriptView !== undefined && scriptView.task.text !== agentView.task.text;
    if (hidesFields && plan.scripts?.setup) this.workspace.removeStageFiles();
    const files = this.workspace.filesFor(agentView.task);
    let fairness: AbortController | undefined;
    let extendedMs = 0;
    const control = (controls: AgentControls): void => {
      this.#controls = controls;
      if (this.#isCapped) controls.cap();
      if (!calls || !limits.timeoutMs) return;
      const extend = (leftMs: number, totalMs: number): void => {
        extendedMs = totalMs;
        controls.setDeadline(leftMs);
      };
      fairness = new AbortController();
      void keepDeadlineFair(limits.timeoutMs, calls, extend, fairness.signal);
    };
    plan.onStage?.("agent");
    const result = await agent({
      task: agentView.task,
      taskFile: files.taskFile,
      workdir: this.workspace.workdir,
      home: this.workspace.home,
      env: this.environment(this.shared.env, agentView.env, files),
      limits,
      keepsLeftovers: plan.keep_leftovers ?? false,
      scope,
      spawn: this.workspace.spawn,
      spawnShell: this.workspace.spawnShell,
      // A check must be able to read what falls in the middle of a long output.
      log: (name) => this.log(name, plan.scripts?.check !== undefined && name !== "transcript"),
      decide: (cause) => {
        fairness?.abort();
        decide(cause);
      },
      control,
    }).finally(() => {
      this.#controls = undefined;
      fairness?.abort();
    });
    // The check reads the agent's output, so that must be on disk. Leftovers hold the pipes open, but what
    // the root wrote is read in the first whole turn of the event loop.
    if ("soFar" in result) await nextTurn().then(nextTurn);
    else for (const name of ["stdout", "stderr"] as const) this.logs.get(name)?.close();
    return { result, rewardFile: files.rewardFile, extendedMs };
  }

  /** Stops the agent alone, if it is still at work. */
  capAgent(): void {
    this.#isCapped = true;
    this.#controls?.cap();
  }

  async runScript(
    name: ScriptName,
    script: Script,
    plan: Plan,
    scope: Scope<Stoppable>,
    agent?: Outcome,
  ): Promise<ScriptRun> {
    const { agentView, scriptView = agentView, limits } = plan;
    const files = this.workspace.filesFor(scriptView.task);
    const added = { ...scriptView.env, ...(agent && this.describe(agent)) };
    const env = this.environment(this.shared.scriptEnv ?? this.shared.env, added, files);
    const text = fillPlaceholders(script.text, scriptView.task);
    requirePassable(`the ${name} script`, text);
    const log = this.log(name);
    plan.onStage?.(name);
    const tree = await scope.start((signal) =>
      this.workspace.spawnShell(text, {
        cwd: script.folder,
        env,
        signal,
        stdio: [{ file: files.taskFile }, "pipe", "pipe"],
        timeoutMs: script.timeoutMs,
        graceMs: limits.graceMs,
        memoryBytesMax: script.memoryBytesMax,
        keepDescendants: name === "setup",
      }),
    );
    log.take(tree.stdout);
    log.take(tree.stderr);
    this.scriptOutcomes.push(tree.done);
    const outcome = (name === "setup" && (await outcomeOfRoot(tree))) || (await tree.done);
    return { outcome, rewardFile: files.rewardFile };
  }

  /** The work folder as the agent will find it. */
  rememberWork(): Promise<void> {
    return copyWork(this.workspace.workdir, this.workspace.copies, "a");
  }

  async saveWork(scope: Scope<Stoppable>): Promise<CappedLog> {
    await copyWork(this.workspace.workdir, this.workspace.copies, "b");
    const log = this.log("diff");
    await diffCopies(this.workspace.copies, scope, (patch) => log.take(patch));
    return log;
  }

  private log(name: LogName, isWantedWhole = false): CappedLog {
    const { logs, logBytesMax } = this.shared;
    const log =
      this.logs.get(name) ??
      new CappedLog(logs.prepare(this.id, name), logBytesMax, {
        take: (bytes) => logs.take(bytes),
        wholePath: isWantedWhole ? this.workspace.freshPath(name) : undefined,
      });
    this.logs.set(name, log);
    return log;
  }

  private environment(inherited: Environment, added: Environment, files: StageFiles): Environment {
    for (const [name, value] of Object.entries(added))
      requirePassable(`the variable ${name}`, `${name}=${value}`);
    return Object.assign({}, inherited, added, {
      REINS_ROLLOUT_ID: this.id,
      REINS_WORKDIR: this.workspace.workdir,
      REINS_TASK_FILE: files.taskFile,
      REINS_REWARD_FILE: files.rewardFile,
    });
  }

  private describe({ cause, exitCode }: Outcome): Environment {
    return {
      REINS_STDOUT_FILE: this.log("stdout").wholePath,
      REINS_STDERR_FILE: this.log("stderr").wholePath,
      REINS_AGENT_CAUSE: cause,
      REINS_AGENT_EXIT_CODE: String(exitCode ?? ""),
    };
  }
}

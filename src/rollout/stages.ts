import { setImmediate as nextTurn } from "node:timers/promises";
import type { AgentControls, AgentEnding, LingeringAgent } from "../agents/agent.js";
import { outcomeOfRoot } from "../agents/lingering.js";
import type { ScriptName } from "../recipe/recipe.js";
import { fillScript } from "../recipe/script-arguments.js";
import type { Entry, Place, Space, StageAccess } from "../sandboxes/place.js";
import { copyWork, diffCopies } from "../sandboxes/saved-work.js";
import { requirePassable } from "../sandboxes/variables.js";
import type { LogName } from "../schemas/logs.js";
import type { Scope } from "../scope/scope.js";
import type { Stoppable } from "../scope/stoppable.js";
import { UNWANTED } from "../scope/unwanted.js";
import type { RewardFile } from "../scoring/evidence.js";
import { CappedLog } from "../store/capped-log.js";
import type { Cause, Outcome } from "../tree/outcome.js";
import { keepDeadlineFair } from "./fair-deadline.js";
import type { LocalRunnerOptions } from "./options.js";
import type { Plan, Script } from "./plan.js";

export interface ScriptRun {
  /** Of the script itself. What setup leaves running is not yet counted. */
  outcome: Outcome;
  readReward(): RewardFile;
}

export interface AgentRun {
  result: AgentEnding | LingeringAgent;
  readReward(): RewardFile;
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
    private readonly space: Space,
    private readonly shared: Omit<LocalRunnerOptions, "plan">,
  ) {}

  async runAgent(plan: Plan, scope: Scope<Stoppable>, decide: (cause: Cause) => void): Promise<AgentRun> {
    const { agent, agentView, limits, calls } = plan;
    const { task, env: added } = agentView;
    const spot = this.enter(plan.agentPlace ?? this.space, {
      role: "agent",
      task,
      inherited: this.shared.env,
      added,
    });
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
      task,
      ...spot,
      limits,
      keepsLeftovers: plan.keep_leftovers ?? false,
      scope,
      // A check must be able to read what falls in the middle of a long output.
      log: (name) => this.log(name, plan.scripts?.check !== undefined && name !== "transcript"),
      decide: (cause) => {
        fairness?.abort(UNWANTED);
        decide(cause);
      },
      control,
    }).finally(() => {
      this.#controls = undefined;
      fairness?.abort(UNWANTED);
    });
    // The check reads the agent's output, so that must be on disk. Leftovers hold the pipes open, but what
    // the root wrote is read in the first whole turn of the event loop.
    if ("soFar" in result || plan.rounds) await nextTurn().then(nextTurn);
    else for (const name of ["stdout", "stderr"] as const) this.logs.get(name)?.close();
    return { result, readReward: spot.readReward, extendedMs };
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
    const spot = this.enter((await script.place?.()) ?? this.space, {
      role: name === "setup" ? name : "check",
      task: scriptView.task,
      inherited: this.shared.scriptEnv ?? this.shared.env,
      added: {
        ...scriptView.env,
        ...(agent && { REINS_AGENT_CAUSE: agent.cause, REINS_AGENT_EXIT_CODE: String(agent.exitCode ?? "") }),
      },
      readable: agent && {
        REINS_STDOUT_FILE: this.log("stdout").wholePath,
        REINS_STDERR_FILE: this.log("stderr").wholePath,
      },
    });
    const text = fillScript(script.text, scriptView.task);
    requirePassable(`the ${name} script`, text);
    const log = this.log(name);
    plan.onStage?.(name);
    const tree = await scope.start((signal) =>
      spot.spawnShell(text, {
        cwd: spot.startIn(script.folder),
        env: spot.env,
        signal,
        stdio: [{ file: spot.taskFile }, "pipe", "pipe"],
        takeOutput: (output) => log.take(output),
        timeoutMs: script.timeoutMs,
        graceMs: limits.graceMs,
        memoryBytesMax: script.memoryBytesMax,
        keepDescendants: name === "setup",
      }),
    );
    this.scriptOutcomes.push(tree.done);
    const outcome = (name === "setup" && (await outcomeOfRoot(tree))) || (await tree.done);
    return { outcome, readReward: spot.readReward };
  }

  /** The work folder as the agent will find it. */
  async rememberWork(): Promise<void> {
    return copyWork(await this.space.showWork(), this.space.copies, "a");
  }

  async saveWork(scope: Scope<Stoppable>): Promise<CappedLog> {
    await copyWork(await this.space.showWork(), this.space.copies, "b");
    const log = this.log("diff");
    await diffCopies(this.space.copies, scope, (patch) => log.take(patch));
    return log;
  }

  log(name: LogName, isWantedWhole = false): CappedLog {
    const { logs, logBytesMax } = this.shared;
    const log =
      this.logs.get(name) ??
      new CappedLog(() => logs.prepare(this.id, name), logBytesMax, {
        take: (bytes) => logs.take(bytes),
        wholePath: isWantedWhole ? this.space.freshPath(name) : undefined,
      });
    this.logs.set(name, log);
    return log;
  }

  private enter(place: Place, { added, ...entry }: Entry): StageAccess {
    for (const [name, value] of Object.entries(added))
      requirePassable(`the variable ${name}`, `${name}=${value}`);
    return place.enter({ ...entry, added: { ...added, REINS_ROLLOUT_ID: this.id } });
  }
}

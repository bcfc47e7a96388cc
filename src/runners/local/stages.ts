import { setImmediate as nextTurn } from "node:timers/promises";
import type { RawJson } from "../../json/raw-json.js";
import type { LogName } from "../../rollout/inspection.js";
import { fillPlaceholders } from "../../rollout/placeholders.js";
import type { Scope } from "../../scope/scope.js";
import type { Stoppable } from "../../scope/stoppable.js";
import type { Logs } from "../../store/logs.js";
import type { Limits } from "../../tree/limits.js";
import type { Cause, Outcome } from "../../tree/outcome.js";
import type { Agent, AgentEnding, LingeringAgent } from "./agent.js";
import { CappedLog } from "./capped-log.js";
import { type Environment, requirePassable } from "./environment.js";
import { outcomeOfRoot } from "./lingering.js";
import type { StageFiles, Workspace } from "./workspace.js";

export type ScriptName = "setup" | "check" | "teardown";

export interface Script {
  /** Shell code, or one placeholder. */
  text: string;
  timeoutMs: number;
}

/** What one side sees of a task: the agent, or the scripts. */
export interface View {
  task: RawJson;
  /** Added to the inherited variables. */
  env: Environment;
}

/** Everything that is particular to one rollout. */
export interface Plan {
  agent: Agent;
  agentView: View;
  /** Default: the agent's. */
  scriptView?: View;
  limits: Limits;
}

export interface ScriptRun {
  /** Of the script itself. What setup leaves running is not yet counted. */
  outcome: Outcome;
  rewardFile: string;
}

/** Starts the programs of one rollout, each with its own files, variables and logs. */
export class Stages {
  readonly logs = new Map<LogName, CappedLog>();
  /** Of every script that was started, once its tree is gone. */
  readonly scriptOutcomes: Promise<Outcome>[] = [];

  constructor(
    private readonly id: string,
    private readonly workspace: Workspace,
    private readonly shared: { logs: Logs; env: Environment; logBytesMax: number; keepsLeftovers?: boolean },
  ) {}

  async runAgent(
    { agent, agentView, scriptView, limits }: Plan,
    scope: Scope<Stoppable>,
    decide: (cause: Cause) => void,
  ): Promise<{ result: AgentEnding | LingeringAgent; rewardFile: string }> {
    const hidesFields = scriptView !== undefined && scriptView.task.text !== agentView.task.text;
    if (hidesFields) this.workspace.removeStageFiles();
    const files = this.workspace.filesFor(agentView.task);
    const result = await agent({
      task: agentView.task,
      taskFile: files.taskFile,
      workdir: this.workspace.workdir,
      home: this.workspace.home,
      env: this.environment(agentView.env, files),
      limits,
      keepsLeftovers: this.shared.keepsLeftovers ?? false,
      scope,
      spawn: this.workspace.spawn,
      spawnShell: this.workspace.spawnShell,
      log: (name) => this.log(name),
      decide,
    });
    // The check reads the agent's output, so that must be on disk. Leftovers hold the pipes open, but what
    // the root wrote is read in the first whole turn of the event loop.
    if ("soFar" in result) await nextTurn().then(nextTurn);
    else for (const name of ["stdout", "stderr"] as const) this.logs.get(name)?.close();
    return { result, rewardFile: files.rewardFile };
  }

  async runScript(
    name: ScriptName,
    script: Script,
    { agentView, scriptView = agentView, limits }: Plan,
    scope: Scope<Stoppable>,
    agent?: Outcome,
  ): Promise<ScriptRun> {
    const files = this.workspace.filesFor(scriptView.task);
    const env = this.environment({ ...scriptView.env, ...(agent && this.describe(agent)) }, files);
    const text = fillPlaceholders(script.text, scriptView.task);
    requirePassable(`the ${name} script`, text);
    const log = this.log(name);
    const tree = await scope.start((signal) =>
      this.workspace.spawnShell(text, {
        env,
        signal,
        stdio: [{ file: files.taskFile }, "pipe", "pipe"],
        timeoutMs: script.timeoutMs,
        graceMs: limits.graceMs,
        keepDescendants: name === "setup",
      }),
    );
    log.take(tree.stdout);
    log.take(tree.stderr);
    this.scriptOutcomes.push(tree.done);
    const outcome = (name === "setup" && (await outcomeOfRoot(tree))) || (await tree.done);
    return { outcome, rewardFile: files.rewardFile };
  }

  private log(name: LogName): CappedLog {
    const log =
      this.logs.get(name) ?? new CappedLog(this.shared.logs.prepare(this.id, name), this.shared.logBytesMax);
    this.logs.set(name, log);
    return log;
  }

  private environment(added: Environment, files: StageFiles): Environment {
    for (const [name, value] of Object.entries(added))
      requirePassable(`the variable ${name}`, `${name}=${value}`);
    return Object.assign({}, this.shared.env, added, {
      REINS_ROLLOUT_ID: this.id,
      REINS_WORKDIR: this.workspace.workdir,
      REINS_TASK_FILE: files.taskFile,
      REINS_REWARD_FILE: files.rewardFile,
    });
  }

  private describe({ cause, exitCode }: Outcome): Environment {
    return {
      REINS_STDOUT_FILE: this.log("stdout").path,
      REINS_STDERR_FILE: this.log("stderr").path,
      REINS_AGENT_CAUSE: cause,
      REINS_AGENT_EXIT_CODE: String(exitCode ?? ""),
    };
  }
}

import { setImmediate as nextTurn } from "node:timers/promises";
import type { AgentControls, AgentEnding } from "../agents/agent.js";
import { outcomeOfRoot } from "../agents/lingering.js";
import type { ScriptName } from "../recipe/recipe.js";
import { fillScript } from "../recipe/script-arguments.js";
import { type Archive, fileOf } from "../sandboxes/archive.js";
import type { Changes } from "../sandboxes/changes.js";
import { archiveOf } from "../sandboxes/local-files.js";
import type { Sandbox, Stage, StageRequest, Workspace } from "../sandboxes/sandbox.js";
import { type Environment, requirePassable } from "../sandboxes/variables.js";
import type { LogName } from "../schemas/logs.js";
import type { Scope } from "../scope/scope.js";
import type { Stoppable } from "../scope/stoppable.js";
import { UNWANTED } from "../scope/unwanted.js";
import type { RewardFile } from "../scoring/evidence.js";
import { scriptEnding } from "../scoring/report.js";
import { CappedLog } from "../store/capped-log.js";
import { type Cause, type Outcome, outcomeToJson } from "../tree/outcome.js";
import { keepDeadlineFair } from "./fair-deadline.js";
import type { LocalRunnerOptions } from "./options.js";
import { isGraded, type Plan, type Script, type Step, watchesChanges } from "./plan.js";

/** Without --save-work, a mark only has to tell whether the agent left any file. */
const MARKED_ENTRIES_MAX = 1000;
const CHANGES_BYTES_MAX = 1024 ** 3;

export type StageSource = Pick<Sandbox, "enter">;

export interface ScriptRun {
  /** Of the script itself. What setup leaves running is not yet counted. */
  outcome: Outcome;
  readReward(): Promise<RewardFile>;
}

export interface AgentRun {
  ending: AgentEnding;
  /** Present if its leftovers live on. It settles once they have been stopped. */
  lingering?: Promise<AgentEnding>;
  readReward(): Promise<RewardFile>;
  changes: Changes;
  extendedMs: number;
}

export const endingOf = (outcome: Outcome): string => `it ${scriptEnding(outcomeToJson(outcome))}`;

/** An empty log gets a file only for a stage that reads it in place. */
const archiveOfLog = (log: CappedLog): Archive => ({
  get localPath() {
    return log.wholePath;
  },
  [Symbol.asyncIterator]: () => (log.hasFile ? archiveOf(log.wholePath) : fileOf(""))[Symbol.asyncIterator](),
});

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

  /** What scripts inherit. */
  get scriptEnv(): Environment {
    return this.shared.scriptEnv ?? this.shared.env;
  }

  async runAgent(
    step: Step,
    plan: Plan,
    sandbox: StageSource,
    scope: Scope<Stoppable>,
    decide: (cause: Cause) => void,
  ): Promise<AgentRun> {
    const { run, view, limits, keepsLeftovers = false, isTrusted } = step.agent;
    const { task, env: added } = view;
    const { calls } = plan;
    // Without a setup, a work folder on the host begins empty.
    const needsMark = watchesChanges(plan) && (plan.sandbox || plan.setup);
    const stage = await this.enter(sandbox, {
      role: isTrusted ? "setup" : "agent",
      name: "agent",
      task,
      inherited: isTrusted ? this.scriptEnv : this.shared.env,
      added,
      mark: needsMark ? { entriesMax: plan.save_work ? undefined : MARKED_ENTRIES_MAX } : undefined,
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
    const result = await run({
      task,
      ...stage,
      given: added,
      stepIndex: plan.steps.indexOf(step),
      editWork: (edit) => this.workspace.editWork(edit),
      limits,
      keepsLeftovers,
      scope,
      // A check must be able to read what falls in the middle of a long output.
      log: (name) => this.log(name, isGraded(step) && name !== "transcript"),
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
    if ("soFar" in result || step !== plan.steps.at(-1)) await nextTurn().then(nextTurn);
    else for (const name of ["stdout", "stderr"] as const) this.logs.get(name)?.close();
    const [ending, lingering] = "soFar" in result ? [result.soFar, result.ending] : [result];
    return { ending, lingering, readReward: stage.readReward, changes: stage.changes, extendedMs };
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
    sandbox: StageSource = this.workspace.sandbox,
  ): Promise<ScriptRun> {
    const { scriptView } = plan;
    const stage = await this.enter(sandbox, {
      role: name === "setup" ? name : "check",
      name,
      task: scriptView.task,
      inherited: this.scriptEnv,
      added: {
        ...scriptView.env,
        ...(agent && { REINS_AGENT_CAUSE: agent.cause, REINS_AGENT_EXIT_CODE: String(agent.exitCode ?? "") }),
      },
      readable: agent && {
        REINS_STDOUT_FILE: archiveOfLog(this.log("stdout")),
        REINS_STDERR_FILE: archiveOfLog(this.log("stderr")),
      },
    });
    const text = fillScript(script.text, scriptView.task);
    requirePassable(`the ${name} script`, text);
    const log = this.log(name);
    plan.onStage?.(name);
    const tree = await scope.start((signal) =>
      stage.spawnShell(text, {
        cwd: stage.startIn(script.folder),
        env: stage.env,
        signal,
        isInScope: true,
        stdio: [{ file: stage.taskFile }, "pipe", "pipe"],
        takeOutput: (output) => log.take(output),
        ...script.limits,
        keepDescendants: name === "setup",
      }),
    );
    this.scriptOutcomes.push(tree.done);
    const outcome = (name === "setup" && (await outcomeOfRoot(tree))) || (await tree.done);
    return { outcome, readReward: stage.readReward };
  }

  log(name: LogName, isWantedWhole = false): CappedLog {
    const { logs, logBytesMax } = this.shared;
    const log =
      this.logs.get(name) ??
      new CappedLog(
        () => logs.prepare(this.id, name),
        name === "changes" || name === "diff" ? CHANGES_BYTES_MAX : logBytesMax,
        {
          take: (bytes) => logs.take(bytes),
          wholePath: isWantedWhole ? () => this.workspace.freshPath(name) : undefined,
        },
      );
    this.logs.set(name, log);
    return log;
  }

  private enter(sandbox: StageSource, { added, ...request }: StageRequest): Promise<Stage> {
    for (const [name, value] of Object.entries(added))
      requirePassable(`the variable ${name}`, `${name}=${value}`);
    return sandbox.enter({ ...request, added: { ...added, REINS_ROLLOUT_ID: this.id } });
  }
}

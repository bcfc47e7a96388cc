// Carries out a plan's actions in a task's own image.
import { outcomeOfRoot } from "../agents/lingering.js";
import type { Archive } from "../sandboxes/archive.js";
import type { Healthcheck, Image } from "../sandboxes/engine.js";
import { untilIdle } from "../sandboxes/idle.js";
import type { IsolatedSandbox } from "../sandboxes/isolated-sandbox.js";
import type { IsolatedWorkspace } from "../sandboxes/isolated-workspace.js";
import { archiveOf } from "../sandboxes/local-files.js";
import type { Services } from "../sandboxes/services/services.js";
import type { StageOptions } from "../sandboxes/stage-views.js";
import type { Environment } from "../sandboxes/variables.js";
import { pause } from "../scope/deadline.js";
import { messageOf } from "../scope/message.js";
import type { Scope } from "../scope/scope.js";
import type { Stoppable } from "../scope/stoppable.js";
import { scriptEnding } from "../scoring/report.js";
import type { CappedLog } from "../store/capped-log.js";
import { SpawnError } from "../tree/errors.js";
import { outcomeToJson } from "../tree/outcome.js";
import type { Tree } from "../tree/tree.js";
import type { Action, Retries, StageSettings } from "./plan.js";

export interface TaskContext {
  workspace: IsolatedWorkspace;
  /** What scripts inherit. */
  inherited: Environment;
  scope: Scope<Stoppable>;
  signal: AbortSignal;
  /** For what actions print. */
  log(): CappedLog;
}

/** What a task's sandbox lends its actions. */
interface ActionTarget {
  services: Services;
  replace(path: string, files: Archive): Promise<void>;
  optionsOf(stage: StageSettings): Promise<StageOptions>;
}

type RunAction = Extract<Action, { kind: "run" }>;

const ONCE: Retries = { retries: 1, intervalMs: 0, startPeriodMs: 0, startIntervalMs: 0 };
/** What an entrypoint is given to run, once it has done its own part. */
const READY = "The entrypoint has handed over.";
const IDLE = ["sh", "-c", `echo '${READY}'; sleep infinity`];
/** Some never hand over, and are themselves a server. */
const HANDOVER_MS_MAX = 5000;
/** A command of the task's own gives no sign. One that dies at once must not be taken for the agent's doing. */
const COMMAND_WATCHED_MS = 1000;
const PROBE_INTERVAL_MS_MAX = 250;

export class Actions {
  /** Once its entrypoint has ended. Under Docker, the container would be gone. */
  entrypointProblem: string | undefined;

  constructor(
    private readonly sandbox: IsolatedSandbox,
    private readonly target: ActionTarget,
    private readonly context: TaskContext,
  ) {}

  /** Stops at the first action that fails, and says what is wrong. */
  async perform(actions: readonly Action[] = []): Promise<string | undefined> {
    for (const action of actions) {
      const problem = await this.#perform(action);
      // An action that was stopped says nothing of the agent.
      this.context.signal.throwIfAborted();
      if (problem) return problem;
    }
    return undefined;
  }

  async #perform(action: Action): Promise<string | undefined> {
    if (action.kind === "run") return this.#runUntilPassed(action);
    if (action.kind === "copy") return this.#copyIn(action.folder);
    if (action.kind === "replace") return this.#tryToReplace(action);
    if (action.kind === "services") return this.target.services.start(action.which).then(() => undefined);
    if (action.kind === "run in service")
      return (await this.target.services.named(action.service).passes(action)) ? undefined : action.problem;
    const { entrypoint, healthcheck } = this.sandbox.blueprint.image as Image;
    if (action.command) await this.#startEntrypoint([...entrypoint, ...action.command], COMMAND_WATCHED_MS);
    else if (entrypoint.length > 0)
      await this.#startEntrypoint([...entrypoint, ...IDLE], healthcheck ? 0 : HANDOVER_MS_MAX);
    return this.entrypointProblem ?? (healthcheck && this.#runUntilPassed(waitingFor(healthcheck)));
  }

  async #startEntrypoint(command: string[], waitMs: number): Promise<void> {
    const over = new AbortController();
    const end = (how: string): void => {
      this.entrypointProblem = `its entrypoint ${how}`;
      over.abort();
    };
    try {
      const tree = await this.#start({ command });
      tree.stdout?.on("data", (chunk: Buffer) => chunk.includes(READY) && over.abort());
      void outcomeOfRoot(tree).then((outcome) => outcome && end(scriptEnding(outcomeToJson(outcome))));
      await pause(waitMs, AbortSignal.any([over.signal, this.context.signal]));
      // It may have left a server starting in the background.
      if (!this.sandbox.blueprint.image?.healthcheck) await untilIdle(tree, this.context.signal);
    } catch (error) {
      if (!(error instanceof SpawnError)) throw error;
      end(`could not be started: ${error.message}`);
    }
  }

  async #tryToReplace({ path, files }: Extract<Action, { kind: "replace" }>): Promise<string | undefined> {
    try {
      const content = await files();
      if (content) await this.target.replace(path, content);
      return undefined;
    } catch (error) {
      return `${path} could not be written: ${messageOf(error)}`;
    }
  }

  async #copyIn(folder: string): Promise<string | undefined> {
    try {
      await this.sandbox.put(this.sandbox.workdir, archiveOf(folder, { followsLinks: true }));
      return undefined;
    } catch {
      return "its files could not be copied in";
    }
  }

  async #runUntilPassed(action: RunAction): Promise<string | undefined> {
    const { retries, intervalMs, startPeriodMs, startIntervalMs } = action.retry ?? ONCE;
    const startPeriodEndsAt = Date.now() + startPeriodMs;
    for (let failures = 0; !this.context.signal.aborted; ) {
      const isStarting = Date.now() < startPeriodEndsAt;
      const outcome = await this.#start(action).then(outcomeOfRoot, (error: unknown) => {
        // An agent may have broken the shell.
        if (!(error instanceof SpawnError)) throw error;
      });
      if (outcome?.exitCode === 0) return undefined;
      if (this.entrypointProblem || (!isStarting && ++failures >= retries)) break;
      await pause(isStarting ? startIntervalMs : intervalMs, this.context.signal);
    }
    return action.problem;
  }

  async #start({
    command: [program = "", ...args] = [],
    user,
    timeoutMs,
  }: Partial<RunAction>): Promise<Tree> {
    const { scope, log, inherited } = this.context;
    const { spawn, env } = this.sandbox.launcherFor("agent", inherited, {
      ...(await this.target.optionsOf({ user })),
      isInImage: true,
    });
    const options = { env, timeoutMs, keepDescendants: true, graceMs: 0 };
    const tree = await scope.start((signal) =>
      spawn(program, args, { ...options, signal, stdio: ["ignore", "pipe", "pipe"] }),
    );
    log().take(tree.stdout);
    log().take(tree.stderr);
    return tree;
  }
}

/** It has as long as Docker gives it, but is asked more often, so that no rollout waits out an interval. */
function waitingFor({ command, timeoutMs, intervalMs, startPeriodMs, retries }: Healthcheck): RunAction {
  const retry = {
    ...ONCE,
    startPeriodMs: startPeriodMs + retries * intervalMs,
    startIntervalMs: Math.min(intervalMs, PROBE_INTERVAL_MS_MAX),
  };
  return {
    kind: "run",
    command,
    timeoutMs,
    retry,
    problem: `its image's healthcheck failed: ${command.join(" ")}`,
  };
}

// Carries out a plan's layout and actions in a task's own image.
import { lstat } from "node:fs/promises";
import { posix } from "node:path";
import { outcomeOfRoot } from "../agents/lingering.js";
import { type Archive, folderOf } from "../sandboxes/archive.js";
import type { Healthcheck, Image, Loss } from "../sandboxes/engine.js";
import { untilIdle } from "../sandboxes/idle.js";
import type { IsolatedSandbox, StageOptions } from "../sandboxes/isolated-sandbox.js";
import type { IsolatedWorkspace } from "../sandboxes/isolated-workspace.js";
import type { Mount } from "../sandboxes/layout.js";
import { archiveOf, extract } from "../sandboxes/local-files.js";
import { Network } from "../sandboxes/network/network.js";
import { Services } from "../sandboxes/services/services.js";
import type { Environment } from "../sandboxes/variables.js";
import { pause } from "../scope/deadline.js";
import { messageOf } from "../scope/message.js";
import type { Scope } from "../scope/scope.js";
import type { Stoppable } from "../scope/stoppable.js";
import { InfrastructureError } from "../scoring/infrastructure-error.js";
import { scriptEnding } from "../scoring/report.js";
import type { CappedLog } from "../store/capped-log.js";
import { SpawnError } from "../tree/errors.js";
import { outcomeToJson } from "../tree/outcome.js";
import type { Tree } from "../tree/tree.js";
import type { Action, AgentPlan, Check, Folder, Layout, Retries, StageSettings } from "./plan.js";
import type { StageSource } from "./stages.js";

export interface TaskContext {
  workspace: IsolatedWorkspace;
  /** What scripts inherit. */
  inherited: Environment;
  scope: Scope<Stoppable>;
  signal: AbortSignal;
  /** For what actions print. */
  log(): CappedLog;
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
/** The paths at which each image is known to have nothing, which spares a process for each rollout. */
const absentPaths = new WeakMap<Image, Set<string>>();

export class TaskSandbox {
  /** Once its entrypoint has ended. Under Docker, the container would be gone. */
  entrypointProblem: string | undefined;
  readonly services: Services;
  /** The source of each folder, once a stage has wanted it. */
  readonly #folders = new Map<Folder, string>();
  /** Copies of what the image has at the paths that folders cover. */
  readonly #imageFiles = new Map<string, string>();

  private constructor(
    private readonly sandbox: IsolatedSandbox,
    private readonly layout: Layout,
    private readonly context: TaskContext,
  ) {
    this.services = new Services(sandbox, context);
  }

  static async start(sandbox: IsolatedSandbox, layout: Layout, context: TaskContext): Promise<TaskSandbox> {
    const started = new TaskSandbox(sandbox, layout, context);
    for (const { path, hasImageFiles } of layout.folders)
      if (hasImageFiles) await started.#saveImageFiles(path);
    const failure = await started.perform(layout.prepare);
    const problem = started.entrypointProblem ?? failure;
    if (problem) throw new InfrastructureError("setup_failed", problem);
    return started;
  }

  get hasServices(): boolean {
    return (this.sandbox.blueprint.services?.services.length ?? 0) > 0;
  }

  get loss(): Loss | undefined {
    return this.sandbox.loss;
  }

  get workdir(): string {
    return this.sandbox.workdir;
  }

  /** On this machine, where no stage can reach it. */
  freshPath(): string {
    return this.context.workspace.freshPath("copy");
  }

  /** Starts the check's own sandbox, if it has one. */
  async sandboxOfCheck({ sandbox: own }: Check): Promise<TaskSandbox> {
    if (!own) return this;
    const sandbox = await this.context.workspace.addSandbox(await own.blueprint(this.context.signal));
    return TaskSandbox.start(sandbox, own.layout, this.context);
  }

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

  forAgent(agent: AgentPlan): StageSource {
    return this.#stageSource(agent, { isInImage: agent.isInImage });
  }

  /** The agent may have left links in the layout's folders, and at the paths in `distrusted`. */
  forCheck(check: Check, distrusted: readonly string[]): StageSource {
    const { folders = [], rewardFiles, seesOtherStages } = check;
    const shared = this.layout.folders.filter(({ path }) => !folders.some((own) => own.path === path));
    const volumes = this.sandbox.blueprint.volumes?.filter(({ isWritable }) => isWritable) ?? [];
    return this.#stageSource(check, {
      secrets: folders.filter(({ isSecret }) => isSecret).map(({ path }) => path),
      distrusted: [...shared.map(({ path }) => path), ...volumes.map(({ target }) => target), ...distrusted],
      seesOtherStages,
      rewardFiles,
    });
  }

  /** What is at the path for a stage with these folders. */
  async *get(path: string, stage: StageSettings, exclude?: readonly string[]): Archive {
    yield* this.sandbox.get(path, { exclude, mounts: await this.#mounts(stage) });
  }

  /** The files are then that stage's user's. */
  async replace(path: string, files: Archive, { user }: StageSettings = {}): Promise<void> {
    const owner = user ?? this.sandbox.blueprint.image?.user;
    await this.sandbox.put(path, files, { replaces: true, owner, mounts: await this.#mounts({}) });
  }

  /** Whether it lies right in one of the layout's folders. */
  isSubfolder(path: string): boolean {
    return this.layout.folders.some((folder) => folder.path === posix.dirname(path));
  }

  #stageSource(stage: StageSettings, more: StageOptions): StageSource {
    return {
      enter: async (request) => this.sandbox.enter(request, { ...(await this.#optionsOf(stage)), ...more }),
    };
  }

  async #mounts({ folders = [] }: StageSettings): Promise<Mount[]> {
    const mounts: Mount[] = [];
    for (const [target, folder] of new Map([...this.layout.folders, ...folders].map((it) => [it.path, it])))
      mounts.push({ source: this.#folders.get(folder) ?? (await this.#make(folder)), target });
    return mounts;
  }

  /** It also switches the network, for all that runs in the sandbox. */
  async #optionsOf(stage: StageSettings): Promise<StageOptions> {
    const { sandbox, layout } = this;
    sandbox.relay.network = new Network(stage.network ?? layout.network);
    const [env, mounts] = [{ ...layout.env, ...stage.env }, await this.#mounts(stage)];
    return { user: stage.user, cwd: sandbox.workdir, mounts, env };
  }

  async #saveImageFiles(path: string): Promise<void> {
    const image = this.sandbox.blueprint.image as Image;
    if (absentPaths.get(image)?.has(path)) return;
    const copy = this.freshPath();
    const isFolder = (await extract(this.sandbox.get(path), copy)) > 0 && (await lstat(copy)).isDirectory();
    if (isFolder) this.#imageFiles.set(path, copy);
    else absentPaths.set(image, new Set(absentPaths.get(image)).add(path));
  }

  async #make(folder: Folder): Promise<string> {
    const imageFiles = folder.hasImageFiles && this.#imageFiles.get(folder.path);
    const children = [
      ...(folder.subfolders ?? []).map((name) => [name, folderOf()] as const),
      ...Array.from(
        folder.files ?? [],
        ([name, path]) => [name, archiveOf(path, { followsLinks: true })] as const,
      ),
    ];
    // Root writes in the subfolders, so a plain user must not put a link in the place of one.
    const own = folderOf(children, folder.subfolders && 0o755);
    async function* files(): Archive {
      // The folder's own files come last, and so take the place of the image's.
      if (imageFiles) yield* archiveOf(imageFiles);
      for await (const entry of own) if (entry.depth > 0 || !imageFiles) yield entry;
    }
    const source = await this.sandbox.newFolder(runnableByAll(files(), folder.executable));
    this.#folders.set(folder, source);
    return source;
  }

  async #perform(action: Action): Promise<string | undefined> {
    if (action.kind === "run") return this.#runUntilPassed(action);
    if (action.kind === "copy") return this.#copyIn(action.folder);
    if (action.kind === "replace") return this.#tryToReplace(action);
    if (action.kind === "services") return this.services.start(action.which).then(() => undefined);
    if (action.kind === "run in service")
      return (await this.services.named(action.service).passes(action)) ? undefined : action.problem;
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
      if (content) await this.replace(path, content);
      return undefined;
    } catch (error) {
      return `${path} could not be written: ${messageOf(error)}`;
    }
  }

  async #copyIn(folder: string): Promise<string | undefined> {
    try {
      await this.sandbox.put(this.workdir, archiveOf(folder, { followsLinks: true }));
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
      ...(await this.#optionsOf({ user })),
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

/** Whichever user a stage has, it can run `executable` and all that the files' owner can. */
async function* runnableByAll(files: Archive, executable?: string): Archive {
  for await (const entry of files) {
    const isRunnable = entry.mode & 0o111 || (entry.depth === 1 && String(entry.name) === executable);
    yield entry.kind === "file" ? { ...entry, mode: isRunnable ? 0o755 : 0o644 } : entry;
  }
}

// Carries out a plan's layout and actions in a task's own image.
import { chmodSync, copyFileSync, cpSync, existsSync, lstatSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { outcomeOfRoot } from "../agents/lingering.js";
import type { Image } from "../sandboxes/engine.js";
import { isWithin, type Mount } from "../sandboxes/layout.js";
import { Network } from "../sandboxes/network.js";
import type { Place } from "../sandboxes/place.js";
import { readReward } from "../sandboxes/reward-file.js";
import type { SandboxSpace } from "../sandboxes/sandbox-space.js";
import type { SeatOptions, Site } from "../sandboxes/site.js";
import type { Environment } from "../sandboxes/variables.js";
import { pause } from "../scope/deadline.js";
import type { Scope } from "../scope/scope.js";
import type { Stoppable } from "../scope/stoppable.js";
import type { RewardFile } from "../scoring/evidence.js";
import { InfrastructureError } from "../scoring/infrastructure-error.js";
import type { CappedLog } from "../store/capped-log.js";
import { SpawnError } from "../tree/errors.js";
import type { Tree } from "../tree/tree.js";
import type { Action, AgentPlan, Check, Folder, Layout, Retries, StageSettings } from "./plan.js";

export interface TaskContext {
  space: SandboxSpace;
  /** What scripts inherit. */
  inherited: Environment;
  scope: Scope<Stoppable>;
  signal: AbortSignal;
  /** For what actions print. */
  log(): CappedLog;
}

type RunAction = Extract<Action, { kind: "run" }>;

const ONCE: Retries = { retries: 1, intervalMs: 0, startPeriodMs: 0, startIntervalMs: 0 };
/** The paths at which each image is known to have nothing, which spares a process for each rollout. */
const absentPaths = new WeakMap<Image, Set<string>>();

export class TaskSandbox {
  /** Where each folder is on the host, once a stage has wanted it. */
  readonly #folders = new Map<Folder, string>();
  /** Copies of what the image has at the paths that folders cover. */
  readonly #imageFiles = new Map<string, string>();

  private constructor(
    readonly site: Site,
    private readonly layout: Layout,
    private readonly context: TaskContext,
  ) {}

  static async start(site: Site, layout: Layout, context: TaskContext): Promise<TaskSandbox> {
    const sandbox = new TaskSandbox(site, layout, context);
    for (const { path, hasImageFiles } of layout.folders)
      if (hasImageFiles) await sandbox.#saveImageFiles(path);
    const problem = await sandbox.perform(layout.prepare);
    if (problem) throw new InfrastructureError("setup_failed", problem);
    return sandbox;
  }

  /** Starts the check's own sandbox, if it has one. */
  async forCheck({ sandbox }: Check): Promise<TaskSandbox> {
    if (!sandbox) return this;
    const site = await this.context.space.addSite(await sandbox.blueprint(this.context.signal));
    return TaskSandbox.start(site, sandbox.layout, this.context);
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

  placeOfAgent(agent: AgentPlan): Place {
    return this.context.space.placeIn(this.site, { ...this.#enter(agent), isGuest: !agent.isInImage });
  }

  /** The agent may have left links in the layout's folders, and at the paths in `distrusted`. */
  placeOfCheck(check: Check, distrusted: readonly string[]): Place {
    const { folders = [], rewardFiles, seesOtherStages } = check;
    const shared = this.layout.folders.filter(({ path }) => !folders.some((own) => own.path === path));
    const place = this.context.space.placeIn(this.site, {
      ...this.#enter(check),
      secrets: folders.filter(({ isSecret }) => isSecret).map(({ path }) => path),
      distrusted: [...shared.map(({ path }) => path), ...distrusted],
      seesOtherStages,
    });
    if (!rewardFiles) return place;
    const read = (found: RewardFile, path: string): RewardFile =>
      found ?? readReward(this.hostPathOf(path, check) ?? "", "refuse");
    return {
      enter: (entry) => ({ ...place.enter(entry), readReward: () => rewardFiles.reduce(read, null) }),
    };
  }

  mounts({ folders = [] }: StageSettings = {}): Mount[] {
    const byPath = new Map([...this.layout.folders, ...folders].map((folder) => [folder.path, folder]));
    return Array.from(byPath, ([target, folder]) => ({ source: this.#make(folder), target }));
  }

  /** Undefined unless the path is in one of the stage's folders. */
  hostPathOf(path: string, stage?: StageSettings): string | undefined {
    const [mount] = this.mounts(stage)
      .filter(({ target }) => isWithin(path, target))
      .sort((a, b) => b.target.length - a.target.length);
    return mount && mount.source + path.slice(mount.target.length);
  }

  /** It also switches the network, for all that runs in the sandbox. */
  #enter(stage: StageSettings): SeatOptions {
    const { site, layout } = this;
    site.sandbox.relay.network = new Network(stage.network ?? layout.network);
    const env = { ...layout.env, ...stage.env };
    return { user: stage.user, cwd: site.workdir, mounts: this.mounts(stage), env, keepsImagesHome: true };
  }

  async #saveImageFiles(path: string): Promise<void> {
    const image = this.site.blueprint.image as Image;
    if (absentPaths.get(image)?.has(path)) return;
    const copy = this.site.freshPath();
    await this.site.copyOut(path, copy);
    if (existsSync(copy)) this.#imageFiles.set(path, copy);
    else absentPaths.set(image, new Set(absentPaths.get(image)).add(path));
  }

  #make(folder: Folder): string {
    const known = this.#folders.get(folder);
    if (known) return known;
    const made = this.site.makeFolder(this.site.freshPath());
    this.#folders.set(folder, made);
    for (const name of folder.subfolders ?? []) this.site.makeFolder(join(made, name));
    for (const [name, source] of folder.files ?? []) {
      const target = join(made, name);
      this.site.makeFolder(dirname(target));
      copyFileSync(source, target);
      chmodSync(target, statSync(source).mode & 0o111 ? 0o755 : 0o644);
    }
    // Last, so that nothing is written through one of the image's links.
    const imageFiles = folder.hasImageFiles && this.#imageFiles.get(folder.path);
    if (imageFiles) cpSync(imageFiles, made, { recursive: true, force: false, verbatimSymlinks: true });
    const executable = folder.executable && join(made, folder.executable);
    if (executable && lstatSync(executable, { throwIfNoEntry: false })?.isFile())
      chmodSync(executable, 0o755);
    return made;
  }

  async #perform(action: Action): Promise<string | undefined> {
    if (action.kind === "run") return this.#runUntilPassed(action);
    if (action.kind === "copy") return this.#copyIn(action.folder);
    const { entrypoint } = this.site.blueprint.image as Image;
    if (entrypoint.length > 0) await this.#start({ command: [...entrypoint, "sh", "-c", "sleep infinity"] });
    return undefined;
  }

  async #copyIn(folder: string): Promise<string | undefined> {
    const copy = this.site.freshPath();
    try {
      cpSync(folder, copy, { recursive: true, dereference: true });
      await this.site.copyIn(copy, this.site.workdir);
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
      if (!isStarting && ++failures >= retries) break;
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
    const { spawn, env } = this.site.seat("agent", inherited, { ...this.#enter({ user }), isGuest: false });
    const options = { env, timeoutMs, keepDescendants: true, graceMs: 0 };
    const tree = await scope.start((signal) =>
      spawn(program, args, { ...options, signal, stdio: ["ignore", "pipe", "pipe"] }),
    );
    log().take(tree.stdout);
    log().take(tree.stderr);
    return tree;
  }
}

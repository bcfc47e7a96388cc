// A sandbox in a task's own image, as its plan's layout shapes it.
import { posix } from "node:path";
import type { Archive } from "../sandboxes/archive.js";
import type { Loss } from "../sandboxes/engine.js";
import type { IsolatedSandbox } from "../sandboxes/isolated-sandbox.js";
import { Network } from "../sandboxes/network/network.js";
import { Services } from "../sandboxes/services/services.js";
import type { StageOptions } from "../sandboxes/stage-views.js";
import { InfrastructureError } from "../scoring/infrastructure-error.js";
import { Actions, type TaskContext } from "./actions.js";
import type { AgentPlan, Check, Layout, StageSettings } from "./plan.js";
import { StageFolders } from "./stage-folders.js";
import type { StageSource } from "./stages.js";

export class TaskSandbox {
  readonly services: Services;
  readonly actions: Actions;
  readonly #folders: StageFolders;

  private constructor(
    private readonly sandbox: IsolatedSandbox,
    private readonly layout: Layout,
    private readonly context: TaskContext,
  ) {
    this.services = new Services(sandbox, context);
    this.actions = new Actions(sandbox, this, context);
    this.#folders = new StageFolders(sandbox, layout.folders, () => this.freshPath());
  }

  static async start(sandbox: IsolatedSandbox, layout: Layout, context: TaskContext): Promise<TaskSandbox> {
    const started = new TaskSandbox(sandbox, layout, context);
    await started.#folders.saveImageFiles();
    const failure = await started.actions.perform(layout.prepare);
    const problem = started.actions.entrypointProblem ?? failure;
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
    yield* this.sandbox.get(path, { exclude, mounts: await this.#folders.mountsOf(stage) });
  }

  /** The files are then that stage's user's. */
  async replace(path: string, files: Archive, { user }: StageSettings = {}): Promise<void> {
    const owner = user ?? this.sandbox.blueprint.image?.user;
    await this.sandbox.put(path, files, { replaces: true, owner, mounts: await this.#folders.mountsOf({}) });
  }

  /** Whether it lies right in one of the layout's folders. */
  isSubfolder(path: string): boolean {
    return this.layout.folders.some((folder) => folder.path === posix.dirname(path));
  }

  #stageSource(stage: StageSettings, more: StageOptions): StageSource {
    return {
      enter: async (request) => this.sandbox.enter(request, { ...(await this.optionsOf(stage)), ...more }),
    };
  }

  /** It also switches the network, for all that runs in the sandbox. */
  async optionsOf(stage: StageSettings): Promise<StageOptions> {
    const { sandbox, layout } = this;
    sandbox.relay.network = new Network(stage.network ?? layout.network);
    const [env, mounts] = [{ ...layout.env, ...stage.env }, await this.#folders.mountsOf(stage)];
    return { user: stage.user, cwd: sandbox.workdir, mounts, env };
  }
}

import { BadInputError } from "../errors/bad-input.js";
import type { Description } from "../recipe/description.js";
import { flagOf } from "../recipe/option.js";
import { RECIPE_OPTIONS } from "../recipe/recipe.js";
import { MODEL_SETTINGS, type Rules, type Trial } from "../recipe/rules.js";
import type { OfferedRecipe, RunRequest, Started } from "../schemas/run.js";
import type { RunStatus } from "../schemas/summary.js";
import { pause } from "../scope/deadline.js";
import { messageOf } from "../scope/message.js";
import { readTaskFolders } from "../tasks/folders.js";
import { checkOut, isGitUrl } from "../tasks/git-folder.js";
import { counted } from "../wording/figures.js";
import { type Backend, gatewayBackend, type Worker } from "./backend.js";
import { localBackend, stateFolderOf } from "./local-backend.js";
import { LOG_OPTIONS, type Options, requireModels, rulesFrom } from "./options.js";
import { overriding, readRecipeFile } from "./recipes/file.js";
import { type LoadedRecipe, loadRecipe } from "./recipes/load.js";
import { inputsOf, isFolder, requireSameFolders } from "./recipes/task-folders.js";
import { spoolTasks, type TaskInput, type TaskSpool } from "./task-spool.js";

const SLOW_TO_QUEUE_MIN = 20_000;
const WAIT_SECONDS = 50;
/** A controller that has died cannot answer a stop. Its lease settles its rollouts later. */
const REMOTE_STOP_MS = 40_000;

const OFFER_WAIT_MS = 30_000;

/** Everything that `reins run` is asked. */
export interface BatchRequest {
  tasks: TaskInput;
  options: Options;
  /** A file here, or a name on a gateway. */
  recipe?: string;
  url?: string;
  key?: string;
  /** Takes the place of the recipe's agent. */
  trial?: Trial;
  /** From an earlier run here of the same recipe and tasks, which spares reading them again. */
  loaded?: LoadedRecipe;
}

export interface Preparation {
  /** Something that the user should know, which stops nothing. */
  onNotice(message: string): void;
  /** For a task that cannot be run, under `skip_unsupported`. Default: a notice. */
  onLeftOut?(name: string, why: string): void;
  /** Called before anything is stored, with the recipe file's options merged in. It may throw. */
  onChecked?(options: Options, recipe: LoadedRecipe | undefined): void;
}

export interface Watcher {
  /** Stops the run, and leaves the rest of it for a resume. */
  interrupted: AbortSignal;
  /** Skips the grace period of that stop. */
  force?: AbortSignal;
  onStatus?(status: RunStatus): void;
}

/** One run, from its checked tasks to its results, here or on a gateway. */
export class Batch {
  private constructor(
    readonly backend: Backend,
    readonly started: Started,
    readonly options: Options,
  ) {}

  /** Checks everything, then creates or resumes the run and queues its work. */
  static open(request: BatchRequest, preparation: Preparation): Promise<Batch> {
    return request.url === undefined
      ? Batch.#openHere(request, preparation)
      : Batch.#openThere(request, request.url, preparation);
  }

  static async #openHere(
    { tasks, options: flags, recipe: file, trial, loaded: earlier }: BatchRequest,
    preparation: Preparation,
  ): Promise<Batch> {
    const { onNotice, onChecked } = preparation;
    const given = isFolder(tasks) ? { ...flags, task_folders: tasks } : flags;
    const options = file === undefined ? given : overriding(await readRecipeFile(file), given);
    const rules = rulesFrom(options, { needsUrl: true });
    const loaded =
      earlier ??
      (await loadRecipe(options, file, {
        answers: typeof tasks === "string" && tasks !== "-" && !isGitUrl(tasks) ? [tasks] : [],
        records: [stateFolderOf(options), ...(options.out && options.out !== "-" ? [options.out] : [])],
        onNotice,
      }));
    if (options.profile !== undefined && !rules.model)
      throw new BadInputError(
        "A profile points the agent at the recording proxy, so it needs --model and --model-url.",
      );
    requireModels(loaded.recipe, rules);
    onChecked?.(options, loaded);
    const inputs = isFolder(tasks) && loaded.folders ? inputsOf(loaded.folders, options, preparation) : tasks;
    const origin = (isGitUrl(tasks) && loaded.checkout?.unpinned) || tasks;
    const spool = await spoolTasks(inputs, loaded.recipe, options, { origin, onNotice });
    const request = { ...(await rulesFor(loaded.description.settings, rules)), recipe: "local", trial };
    return Batch.queue(localBackend(loaded, options, onNotice), spool, request, options, onNotice);
  }

  static async #openThere(
    { tasks, options, recipe, key, trial }: BatchRequest,
    url: string,
    preparation: Preparation,
  ): Promise<Batch> {
    const { onNotice, onChecked } = preparation;
    const misplaced = Object.keys({ ...RECIPE_OPTIONS, ...LOG_OPTIONS, jobs: 0 }).find(
      (name) => name in options,
    );
    if (recipe === undefined || misplaced) {
      const what = misplaced === "command" ? "the command" : flagOf(misplaced ?? "");
      const why = misplaced ? `the controllers decide ${what}` : "a run needs --recipe NAME";
      throw new BadInputError(
        `With --url, ${why}. Each loads its recipes with: reins controller --recipe NAME=FILE`,
      );
    }
    const backend = await gatewayBackend(url, key, onNotice);
    try {
      const offered = await offerOf(backend, recipe, tasks);
      const { model, judge, samples } = offered?.defaults ?? {};
      const needsName = Object.keys(MODEL_SETTINGS).some((name) => name in options);
      const rules = rulesFrom(
        { model: needsName ? model?.name : undefined, judge: options.judge_url && judge?.name, ...options },
        { needsUrl: false },
      );
      onChecked?.(options, undefined);
      const needs: Description["settings"] = offered?.description.settings ?? {};
      requireModels(needs, { model: rules.model ?? model, judge: rules.judge ?? judge });
      const spool = await spoolFor(offered, tasks, { samples, ...options }, preparation);
      const request = { ...(await rulesFor(needs, rules)), recipe, trial };
      return await Batch.queue(Promise.resolve(backend), spool, request, options, onNotice);
    } catch (error) {
      await backend.close();
      throw error;
    }
  }

  /** Takes over the backend and the spool. */
  static async queue(
    opening: Promise<Backend>,
    spool: TaskSpool,
    request: RunRequest,
    options: Options,
    onNotice: Preparation["onNotice"],
  ): Promise<Batch> {
    let backend: Backend | undefined;
    try {
      backend = await opening;
      const { source } = spool;
      let started = await backend.runs.start(
        { ...request, name: options.name, resume: options.resume ?? false, source },
        [],
      );
      const { is_resumed, total } = started;
      if (total >= SLOW_TO_QUEUE_MIN && started.tasks < source.count)
        onNotice(`Queuing ${counted(total, "rollout")}…`);
      while (started.tasks < source.count)
        started = await backend.runs.add(started.name, started.tasks, spool.partFrom(started.tasks));
      return new Batch(backend, { ...started, is_resumed }, options);
    } catch (error) {
      await backend?.close();
      throw error;
    } finally {
      spool.close();
    }
  }

  /** Follows the run until it is done or interrupted. By then nothing that this process started is left running. */
  async work({ interrupted, force, onStatus }: Watcher): Promise<RunStatus> {
    const { runs } = this.backend;
    const { name } = this.started;
    const worker = interrupted.aborted ? undefined : await this.backend.work?.(name);
    const halt = new AbortController();
    void worker?.halted.then((error) => halt.abort(error));
    try {
      await this.#follow(AbortSignal.any([interrupted, halt.signal]), onStatus);
    } catch (error) {
      if (error === interrupted.reason) await this.#interrupt(worker, force);
      else await this.#abandon(worker, error, force);
      return runs.status(name);
    }
    await worker?.stop(force);
    const status = await runs.status(name);
    const { stop } = status.summary;
    if (stop?.reason === "cannot_start") throw new BadInputError(stop.message);
    return status;
  }

  close(): Promise<void> {
    return this.backend.close();
  }

  async #follow(signal: AbortSignal, onStatus?: Watcher["onStatus"]): Promise<void> {
    for (let after: number | undefined; ; ) {
      const status = await this.backend.runs.status(
        this.started.name,
        { after, wait: after === undefined ? 0 : WAIT_SECONDS },
        signal,
      );
      if (status.done) return;
      onStatus?.(status);
      after = status.version;
    }
  }

  async #interrupt(worker: Worker | undefined, force: AbortSignal | undefined): Promise<void> {
    const recorded = this.backend.runs.interrupt(this.started.name);
    // The agents are stopped at once, even if the store keeps that write waiting.
    await Promise.all([recorded, worker?.stop(force)]);
    if (this.backend.work) return;
    const patience = AbortSignal.any([AbortSignal.timeout(REMOTE_STOP_MS), ...(force ? [force] : [])]);
    await this.#follow(patience).catch((error: unknown) => {
      if (!patience.aborted) throw error;
    });
  }

  async #abandon(worker: Worker | undefined, error: unknown, force: AbortSignal | undefined): Promise<never> {
    // The store may be what has failed, and the first error is the one to tell of.
    if (worker)
      await Promise.allSettled([
        this.backend.runs.interrupt(this.started.name, messageOf(error)),
        worker.stop(force),
      ]);
    throw error;
  }
}

/** The tasks, as that recipe of a gateway's controllers can take them. */
export async function spoolFor(
  offered: OfferedRecipe | undefined,
  tasks: TaskInput,
  options: Options,
  preparation: Preparation,
): Promise<TaskSpool> {
  const { onNotice } = preparation;
  const needs: Description["settings"] = offered?.description.settings ?? {};
  const checkout = isGitUrl(tasks) ? await checkOut(tasks, onNotice) : undefined;
  const folders = isFolder(tasks) ? await readTaskFolders(checkout?.folder ?? tasks, needs) : undefined;
  const inputs = folders ? inputsOf(folders, options, preparation) : tasks;
  if (folders) requireSameFolders(folders, offered?.description);
  return spoolTasks(inputs, needs, options, { origin: checkout?.pinned ?? tasks, onNotice });
}

/** Only a profile has a use for the size of the context, so no other run asks its server. */
const rulesFor = async ({ profile }: Description["settings"], rules: Rules): Promise<Rules> =>
  profile === undefined ? rules : (await import("./model-context.js")).withListedContext(rules);

export async function offerOf(
  { runs }: Backend,
  recipe: string,
  tasks: TaskInput,
): Promise<OfferedRecipe | undefined> {
  // Folders are matched with a controller's own, so one must have come.
  const waitMs = isFolder(tasks) ? OFFER_WAIT_MS : 0;
  for (const givesUpAt = Date.now() + waitMs; ; await pause(250)) {
    const offered = (await runs.recipes()).find(({ name }) => name === recipe);
    if (offered || Date.now() >= givesUpAt) return offered;
  }
}

import { BadInputError } from "../errors/bad-input.js";
import { RawJson } from "../json/raw-json.js";
import type { ModelKeys } from "../runs/model-keys.js";
import { runNamed } from "../runs/names.js";
import { recipesOnOffer } from "../runs/recipes.js";
import { repeatFaults } from "../runs/retries.js";
import { openRun } from "../runs/start.js";
import { cancelRun, isDone } from "../runs/stopping.js";
import { policyVersionOf, queueTasks, reserve } from "../runs/tasks.js";
import type { ResultRow, TrainersPage } from "../schemas/row.js";
import type { OfferedRecipe, ResultsQuery, RunRequest, Started, Stop, WaitQuery } from "../schemas/run.js";
import type { RunService } from "../schemas/run-service.js";
import type { RunStatus } from "../schemas/summary.js";
import { pause } from "../scope/deadline.js";
import { GATEWAY_RUN } from "../store/rows.js";
import type { Run } from "../store/runs.js";
import type { Store } from "../store/store.js";
import { sequencesIn } from "./call-exports.js";
import { rowOf } from "./rows.js";
import { fullSummaryOf } from "./summary.js";

const WAIT_SECONDS_MAX = 60;
/** The store may commit thousands of times a second. Whoever waits looks no more often than this. */
const LOOK_GAP_MS = 20;
/** Progress is for people, who need no more of it than this. */
const PROGRESS_GAP_MS = 200;
/** Trajectories take time to make, and the first must not wait for all the others. */
const PAGE_MS_MAX = 25;
const PAGE_ROWS_MAX = 1000;
const PAGE_LENGTH_MAX = 8 * 1024 * 1024;

/** The runs of a state folder. With `own`, they are run by this process, and otherwise by a gateway's controllers. */
export class StoreRuns implements RunService {
  /** Tasks are queued over many writes, and those of two requests must not be mixed. */
  #queuing: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly store: Store,
    private readonly keys: ModelKeys,
    private readonly own?: OfferedRecipe,
  ) {}

  async recipes(): Promise<OfferedRecipe[]> {
    return this.own ? [this.own] : recipesOnOffer(this.store);
  }

  start(request: RunRequest, tasks: readonly RawJson[]): Promise<Started> {
    return this.#oneAtATime(() => this.#start(request, tasks));
  }

  async #start(request: RunRequest, tasks: readonly RawJson[]): Promise<Started> {
    const { store } = this;
    for (const access of [request.model, request.judge]) {
      if (access?.key && !access.url) throw new BadInputError("A model's key needs the url that it is for.");
    }
    const { run, isNew } = await store.write(() => {
      const opened = openRun(store, request, this.own);
      reserve(store, opened.run, 0, tasks);
      this.keys.keep(opened.run, request);
      return opened;
    });
    if (!isNew && request.resume) await repeatFaults(store, run);
    await queueTasks(store, run.name, 0, tasks);
    return this.#started(run.name, !isNew);
  }

  /** `modelUrl` is these tasks' own. */
  add(
    name: string,
    firstIndex: number | undefined,
    tasks: readonly RawJson[],
    modelUrl?: string,
  ): Promise<Started> {
    return this.#oneAtATime(async () => {
      const run = this.#steerable(name);
      if (modelUrl !== undefined && !run.rules.model)
        throw new BadInputError("A model_url needs the name of its model. Give the run a model.");
      const first = firstIndex ?? Math.floor(run.queued / run.samples);
      await this.store.write(() => reserve(this.store, run, first, tasks));
      await queueTasks(this.store, name, first, tasks, modelUrl);
      return this.#started(name, true);
    });
  }

  async status(name: string, { after, wait }: WaitQuery = {}, signal?: AbortSignal): Promise<RunStatus> {
    const { store } = this;
    const earliest = performance.now() + PROGRESS_GAP_MS;
    const hasNews = (run: Run): boolean => after === undefined || this.#versionOf(run) !== after;
    const run = await this.#await(name, wait, signal, (run) =>
      hasNews(run) ? earliest - performance.now() : Infinity,
    );
    const { recipe, rules } = run;
    return {
      name,
      recipe,
      rules,
      summary: fullSummaryOf(store, run),
      version: this.#versionOf(run),
      done: isDone(store, run),
    };
  }

  async results(
    name: string,
    { after = 0, wait, trajectories }: ResultsQuery,
    signal?: AbortSignal,
  ): Promise<TrainersPage> {
    const { store } = this;
    const hasRows = ({ id }: Run): boolean =>
      store.endings.lastPosition(id) > after && !store.results.inOrderOfEnding(id, after).next().done;
    const run = await this.#await(name, wait, signal, (run) => (hasRows(run) ? 0 : Infinity));
    // Asked first, since another process could end the last rollout between the two.
    const done = isDone(store, run);
    const page = { rows: [] as ResultRow[], next_after: after, policy_version: policyVersionOf(store, run) };
    const deadline = performance.now() + PAGE_MS_MAX;
    let length = 0;
    for (const stored of store.results.inOrderOfEnding(run.id, after)) {
      const isLate = trajectories && page.rows.length > 0 && performance.now() > deadline;
      if (page.rows.length === PAGE_ROWS_MAX || length > PAGE_LENGTH_MAX || isLate)
        return { ...page, done: false };
      const row = rowOf(store, run, stored);
      if (trajectories && run.rules.train && row.score !== null) {
        const sequences: object[] = [];
        for await (const sequence of sequencesIn(store, run, stored.id)) sequences.push(sequence);
        const list = RawJson.of(sequences);
        row.trajectories = list;
        length += list.text.length;
      }
      page.rows.push(row);
      page.next_after = stored.position;
      length += stored.input.length + (stored.report?.length ?? 0);
    }
    return { ...page, done };
  }

  interrupt(name: string, failure?: string): Promise<void> {
    const { store } = this;
    return store.write(() => {
      const run = this.#steerable(name);
      const stop: Stop = {
        reason: failure ? "broken" : "interrupted",
        message: failure ?? "it was interrupted",
      };
      if (!isDone(store, run)) store.runs.stop(run.id, stop);
    });
  }

  async cancel(name: string, tasks?: readonly number[], sample?: number): Promise<void> {
    // Tasks that are on their way would otherwise be queued after it.
    await this.#queuing;
    await cancelRun(this.store, this.#steerable(name), tasks, sample);
  }

  /** Only a trainer knows how stale a group was by the time it used that group. */
  noteTaken(name: string, task: number, staleness: number): Promise<void> {
    const { store } = this;
    return store.write(() => {
      const head = store.rollouts.head(store.tries.ofTask(this.#steerable(name).id, task)[0] ?? "");
      if (!head) throw new BadInputError(`The run "${name}" has no task ${task}.`);
      store.jobs.add(head, { taken: 1, staleness_sum: staleness });
    });
  }

  #oneAtATime(work: () => Promise<Started>): Promise<Started> {
    const result = this.#queuing.then(work);
    this.#queuing = result.catch(() => {});
    return result;
  }

  /** Until the run is done, the time is up, or `dueInMs` is no longer above 0. */
  async #await(
    name: string,
    seconds = 0,
    signal: AbortSignal | undefined,
    dueInMs: (run: Run) => number,
  ): Promise<Run> {
    const deadline = performance.now() + 1000 * Math.min(seconds, WAIT_SECONDS_MAX);
    for (;;) {
      signal?.throwIfAborted();
      const run = runNamed(this.store, name);
      const leftMs = Math.min(deadline - performance.now(), dueInMs(run));
      if (leftMs <= 0 || isDone(this.store, run)) return run;
      await Promise.all([this.store.nextChange(leftMs, signal), pause(LOOK_GAP_MS, signal)]);
    }
  }

  /** It grows whenever a rollout starts or ends. */
  #versionOf({ id }: Run): number {
    const { running, succeeded, failed } = this.store.rollouts.counts(id);
    return running + 2 * (succeeded + failed);
  }

  #steerable(name: string): Run {
    const run = runNamed(this.store, name);
    if (run.id === GATEWAY_RUN)
      throw new BadInputError(`"${name}" is no run: its rollouts are queued and cancelled one by one.`);
    return run;
  }

  #started(name: string, is_resumed: boolean): Started {
    const { total, queued, samples } = runNamed(this.store, name);
    return { name, total, is_resumed, tasks: Math.floor(queued / samples) };
  }
}

import { NotFoundError } from "../errors/bad-input.js";
import { runNamed } from "../runs/names.js";
import type { CancelResult } from "../schemas/claim.js";
import type { Diff } from "../schemas/diff.js";
import type * as Evaluation from "../schemas/evaluation.js";
import { type Grid, gridPage } from "../schemas/grid.js";
import type * as Wire from "../schemas/inspection.js";
import type { JobCurves } from "../schemas/job.js";
import type { LogName } from "../schemas/logs.js";
import type { StepPage } from "../schemas/steps.js";
import { isResumable } from "../schemas/summary.js";
import { Pruning } from "../store/pruning.js";
import type { Run } from "../store/runs.js";
import type { Store } from "../store/store.js";
import { breakdownOf } from "./breakdown.js";
import { CALL_FORMATS } from "./call-exports.js";
import { compareRuns } from "./compare.js";
import { diffOf } from "./diff.js";
import { exportRun } from "./export.js";
import { logsOf, readLog } from "./logs.js";
import { chosenRun, nameOfTask, noSuchRollout, rolloutMeant, taskMeant } from "./names.js";
import { overviewOf } from "./overview.js";
import { requirePredictions } from "./predictions.js";
import { isAbandoned, previewOf, rolloutSummary } from "./rollout-status.js";
import { rowOf } from "./rows.js";
import { StepPages } from "./steps.js";
import { fullSummaryOf, summaryOf } from "./summary.js";

const INPUT_LENGTH_MAX = 256 * 1024;

/** Looks at a state folder, and steers what runs on it. */
export class Inspector implements Wire.Inspection {
  readonly #stepPages: StepPages;

  /** Only the gateway's own process knows how many model calls are in flight. */
  constructor(
    readonly store: Store,
    readonly inflight: () => number | null = () => null,
  ) {
    this.#stepPages = new StepPages(store);
  }

  async overview(query: Wire.OverviewQuery): Promise<Wire.Overview> {
    return overviewOf(this.store, query, this.inflight());
  }

  async list(query: Wire.ListQuery): Promise<Wire.RolloutPage> {
    const { store } = this;
    const run = chosenRun(store, query.run);
    const task = query.task === undefined ? undefined : ((await taskMeant(store, run, query.task)) ?? -1);
    const { ids, cursor } = store.listing.page(run.id, {
      ...query,
      task,
      isAbandoned: query.interrupted !== undefined && isAbandoned(store, run.id),
    });
    return { items: ids.flatMap((id) => rolloutSummary(store, id) ?? []), cursor };
  }

  async detail(reference: string, lookup?: Wire.Lookup): Promise<Wire.RolloutDetail> {
    const { store } = this;
    const id = await rolloutMeant(store, reference, lookup);
    const summary = rolloutSummary(store, id);
    const input = store.rollouts.get(id)?.input;
    if (!summary || !input) throw new NotFoundError(`Rollout ${id} has just been deleted.`);
    const report = store.endings.reportOf(id);
    return {
      ...summary,
      input: input.text.slice(0, INPUT_LENGTH_MAX),
      is_input_truncated: input.text.length > INPUT_LENGTH_MAX,
      outcome: report?.outcome ?? null,
      stopped: report?.leftovers ?? [],
      details: report?.details ?? {},
      rewards: report?.rewards ?? null,
      failure: report?.failure ?? null,
      tries: store.tries.allOf(id),
      activity: store.activities.evidence(id),
      logs: logsOf(store, id),
    };
  }

  async steps(reference: string, offset: number, lookup?: Wire.Lookup): Promise<StepPage> {
    return this.#stepPages.page(await rolloutMeant(this.store, reference, lookup), offset);
  }

  /** None if it has been left without a score. */
  trajectories(id: string): Iterable<object> | AsyncIterable<object> {
    const { store } = this;
    const stored = store.results.of(id);
    if (!stored) throw noSuchRollout(id);
    const run = store.runs.get(store.rollouts.head(id)?.run ?? -1);
    if (!run || store.endings.isUnscored(id)) return [];
    return CALL_FORMATS.trajectories(store, run, rowOf(store, run, stored));
  }

  async log(reference: string, name: LogName, offset: number, lookup?: Wire.Lookup): Promise<Wire.LogChunk> {
    // The logs of a rollout that its trainer has deleted are still found by its whole id.
    const id =
      this.store.rollouts.head(reference) || logsOf(this.store, reference).length > 0
        ? reference
        : await rolloutMeant(this.store, reference, lookup);
    return readLog(this.store, id, name, offset);
  }

  report({ run: name, by }: Evaluation.ReportQuery): Promise<Evaluation.RunReport> {
    return this.#onSnapshot(async (store) => {
      const run = chosenRun(store, name);
      const summary = fullSummaryOf(store, run);
      const groups = by === undefined ? undefined : await breakdownOf(store, run, summary, by);
      return { ...summary, recipe: run.recipe, rules: run.rules, source: run.source?.file ?? null, groups };
    });
  }

  compare(query: Evaluation.CompareQuery): Promise<Evaluation.Comparison> {
    return this.#onSnapshot((store) => compareRuns(store, query));
  }

  grid({ run: name, first = 0, passes }: Evaluation.GridQuery): Grid {
    const run = chosenRun(this.store, name);
    const page = gridPage(
      this.store.results.scoresInTaskOrder(run.id, first),
      ({ input }) => ({ task_name: nameOfTask(run, input), input_preview: previewOf(input) }),
      passes,
    );
    return { run: run.name, samples: run.samples, ...page };
  }

  async diff(id: string): Promise<Diff> {
    return diffOf(this.store, await rolloutMeant(this.store, id, { exact: true }));
  }

  job(name: string): JobCurves {
    const curves = this.store.jobs.curves(name);
    if (!curves) throw new NotFoundError(`There is no training job called "${name}".`);
    return curves;
  }

  async cancel(id: string): Promise<CancelResult> {
    return this.store.write(() => this.store.rollouts.cancel(id));
  }

  async export(query: Wire.ExportQuery): Promise<AsyncIterable<string | Uint8Array>> {
    const run = chosenRun(this.store, query.run);
    if (query.format === "swe-bench") requirePredictions(run, query.where);
    return exportRun(this.store, run.name, query);
  }

  async prune(request: Wire.PruneRequest): Promise<Wire.Pruned> {
    const only = request.run === undefined ? undefined : runNamed(this.store, request.run).id;
    return new Pruning(this.store, request, (run) => this.#reasonToKeep(run, request)).prune(only);
  }

  /** So that the figures of a run that is going on agree with each other. */
  async #onSnapshot<Answer>(read: (store: Store) => Promise<Answer>): Promise<Answer> {
    const snapshot = this.store.snapshot();
    return read(snapshot).finally(() => snapshot.close());
  }

  #reasonToKeep(run: Run, { unfinished, unconfirmed }: Wire.PruneRequest): string | undefined {
    const { store } = this;
    const summary = summaryOf(store, run);
    if (summary.is_live || (run.is_served ? summary.running > 0 : store.runs.isLive(run)))
      return "it is going on";
    if (isResumable(summary) && !unfinished) return "it is unfinished";
    return !unconfirmed && store.sums.unconfirmedIn(run.id) > 0
      ? "a cleanup in it is unconfirmed"
      : undefined;
  }
}

import { nameOfRun } from "../runs/names.js";
import type { Failure, Overview, OverviewQuery, RunDetail } from "../schemas/inspection.js";
import { GATEWAY_RUN } from "../store/rows.js";
import type { Run } from "../store/runs.js";
import type { Store } from "../store/store.js";
import type { StoredFailure } from "../store/sums.js";
import { chosenRun } from "./names.js";
import { rolloutSummary } from "./rollout-status.js";
import { fullSummaryOf, summaryOf } from "./summary.js";

const RUNS_LISTED_DEFAULT = 100;
const FAILURES_SHOWN_MAX = 6;

export function overviewOf(store: Store, query: OverviewQuery, inflight: number | null): Overview {
  store.requireFolder();
  const now = Date.now() / 1000;
  const isShown = ({ id }: Run): boolean => id !== GATEWAY_RUN || store.sums.tallies(id).length > 0;
  const { runs: newest = RUNS_LISTED_DEFAULT } = query;
  const chosen = chosenRun(store, query.run);
  const runs = store.runs
    .listed(chosen.id, newest)
    .filter(isShown)
    .map((run) => summaryOf(store, run));
  const unconfirmed = store.sums.unconfirmed(FAILURES_SHOWN_MAX);
  const pause = store.models.pause();
  return {
    now,
    runs: runs.sort((a, b) => Number(b.is_live) - Number(a.is_live)),
    has_older_runs: store.runs.hasMoreThan(newest),
    jobs: store.jobs.all(),
    selected: isShown(chosen) ? detailOf(store, chosen, now, query.window) : null,
    unconfirmed: { ...unconfirmed, latest: named(store, unconfirmed.latest) },
    controllers: store.controllers.all(),
    proxy: { paused: pause !== null, reason: pause?.reason ?? null, inflight },
  };
}

const named = (store: Store, failures: StoredFailure[]): Failure[] =>
  failures.map((failure) => {
    const { index = null, task_name = null, last_line = null } = rolloutSummary(store, failure.id) ?? {};
    return { ...failure, run: nameOfRun(store, failure.run), index, task_name, last_line };
  });

/** The plots of a live run reach to now, and those of any other to its last ending. */
function detailOf(store: Store, run: Run, now: number, window = Infinity): RunDetail {
  const summary = fullSummaryOf(store, run);
  const span = store.sums.span(run.id);
  const to = Math.max(summary.is_live ? now : 0, span?.last ?? 0);
  const plots =
    span &&
    store.sums.timeline(run.id, Math.max(span.first, to - window), to, summary.succeeded + summary.failed);
  return {
    ...summary,
    recipe: run.recipe,
    rules: run.rules,
    ...(plots ?? { step_seconds: 1, timeline: [] }),
    failures: named(store, store.sums.latestFailures(run.id, FAILURES_SHOWN_MAX)),
  };
}

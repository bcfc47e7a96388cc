import type { Failure, Overview, OverviewQuery, RunDetail, RunSummary } from "../rollout/inspection.js";
import { GATEWAY_RUN } from "../store/rows.js";
import type { Store } from "../store/store.js";
import { type RunTally, type StoredFailure, Sums } from "../store/sums.js";
import { chosenRun, nameOfRun } from "./names.js";

const RATE_SECONDS = 60;
const FAILURES_SHOWN_MAX = 6;

export function overviewOf(store: Store, query: OverviewQuery, inflight: number | null): Overview {
  const sums = new Sums(store.database);
  const now = Date.now() / 1000;
  const runs = sums
    .byRun()
    .reverse()
    .flatMap((tally) => summaryOf(store, sums, tally, now) ?? [])
    .sort((a, b) => Number(b.is_live) - Number(a.is_live));
  const chosen = chosenRun(store, query.run);
  const summary = runs.find(({ name }) => name === nameOfRun(store, chosen));
  const unconfirmed = sums.unconfirmed(FAILURES_SHOWN_MAX);
  const pause = store.models.pause();
  return {
    now,
    runs,
    selected: summary ? detailOf(store, sums, chosen, summary.is_live ? now : undefined, query.window) : null,
    unconfirmed: { ...unconfirmed, latest: named(store, unconfirmed.latest) },
    controllers: store.controllers.all(),
    proxy: { paused: pause !== null, reason: pause?.reason ?? null, inflight },
  };
}

const named = (store: Store, failures: StoredFailure[]): Failure[] =>
  failures.map((failure) => ({ ...failure, run: nameOfRun(store, failure.run) }));

function summaryOf(
  store: Store,
  sums: Sums,
  { run: id, cut_short, ...tally }: RunTally,
  now: number,
): RunSummary | undefined {
  const run = store.runs.get(id);
  if (!run && id !== GATEWAY_RUN) return undefined;
  const finished = tally.succeeded + tally.failed;
  const total = run?.total ?? finished + tally.queuing + tally.running;
  // A finished run is not asked about: each probe opens a lock file, and old runs pile up.
  const is_live = (!run || finished < total) && store.runs.isLive(id);
  const since = Math.max(
    Math.floor(now) - RATE_SECONDS,
    Math.floor(run?.created_at ?? sums.span(id)?.first ?? now),
  );
  const per_second = is_live ? sums.finishedSince(id, since) / Math.max(now - since, 1) : null;
  // Resuming a run repeats what was cut short. Nothing repeats the gateway's.
  const isDone = finished >= total && (!run || cut_short === 0);
  const [ifDone, ifNot] = is_live ? (["idle", "running"] as const) : (["finished", "interrupted"] as const);
  return {
    name: nameOfRun(store, id),
    status: isDone ? ifDone : ifNot,
    is_live,
    created_at: run?.created_at ?? null,
    total,
    ...tally,
    per_second,
    seconds_left: per_second && total > finished ? (total - finished) / per_second : null,
  };
}

/** The plots of a live run reach to `now`, and those of any other to its last ending. */
function detailOf(
  store: Store,
  sums: Sums,
  run: number,
  now: number | undefined,
  window = Infinity,
): RunDetail {
  const span = sums.span(run);
  const to = Math.max(now ?? 0, span?.last ?? 0);
  const causes = sums.causes(run);
  const finished = causes.reduce((sum, { count }) => sum + count, 0);
  const { latency_ms_sum, ...model } = store.events.modelTally(run);
  return {
    name: nameOfRun(store, run),
    ...(span
      ? sums.timeline(run, Math.max(span.first, to - window), to, finished)
      : { step_seconds: 1, timeline: [] }),
    causes,
    reasons: sums.reasons(run),
    failures: named(store, sums.latestFailures(run, FAILURES_SHOWN_MAX)),
    model: { ...model, mean_latency_ms: model.calls > 0 ? latency_ms_sum / model.calls : null },
  };
}

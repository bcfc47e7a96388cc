import type { TimelinePoint } from "../schemas/inspection.js";
import type { State } from "../schemas/states.js";
import type { Database } from "./database.js";
import { IS_CUT_SHORT } from "./rows.js";

const POINTS_MIN = 12;
const POINTS_MAX = 120;
/** The mean of fewer is mostly noise. */
const ROLLOUTS_A_POINT = 15;
const STEPS_SECONDS = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21_600, 86_400];
/** The widths that the timeline is kept at. */
const WIDTHS_SECONDS = [3600, 60, 1];

/** The rollouts of a run that are alike in these ways. Empty text means none. */
export interface Tally {
  state: State;
  cause: string;
  fault: string;
  reason: string;
  is_retried: number;
  count: number;
  /** How many have a reward. */
  rewards: number;
  durations: number;
  duration_ms_sum: number;
  leftovers: number;
}

export interface StoredFailure {
  id: string;
  run: number;
  error: string | null;
  finished_at: number;
}

/** Everything here reads sums, so it costs the same however many rollouts there are. */
export class Sums {
  constructor(private readonly database: Database) {}

  tallies(run: number): Tally[] {
    return this.database.all("SELECT * FROM tallies WHERE run = ? AND count > 0", run);
  }

  /** Also those that a prune has left half removed. */
  runs(): number[] {
    return this.database.all<{ run: number }>("SELECT DISTINCT run FROM tallies").map(({ run }) => run);
  }

  /** Over every run. No label that it groups by has more than a few values. */
  byEnding(): {
    state: State;
    cause: string;
    fault: string;
    count: number;
    leftovers: number;
    duration_ms: number;
  }[] {
    return this.database.all(`
      SELECT state, cause, fault, sum(count) AS count, sum(leftovers) AS leftovers,
        sum(duration_ms_sum) AS duration_ms
      FROM tallies GROUP BY state, cause, fault`);
  }

  /** Of last tries that were not interrupted. */
  latestFailures(run: number, limit: number): StoredFailure[] {
    const sql = `SELECT id, run, error, finished_at FROM failures WHERE run = ?
      AND NOT EXISTS (SELECT 1 FROM rollouts WHERE id = failures.id AND (is_retried OR ${IS_CUT_SHORT}))
      ORDER BY finished_at DESC LIMIT ?`;
    return this.database.all(sql, run, limit);
  }

  unconfirmedIn(run: number): number {
    const sql =
      "SELECT count(*) AS count FROM failures INDEXED BY failures_unclean WHERE is_unclean AND run = ?";
    return this.database.get<{ count: number }>(sql, run)?.count ?? 0;
  }

  unconfirmed(limit: number): { count: number; latest: StoredFailure[] } {
    const from = "FROM failures INDEXED BY failures_unclean WHERE is_unclean";
    return {
      count: this.database.get<{ count: number }>(`SELECT count(*) AS count ${from}`)?.count ?? 0,
      latest: this.database.all(
        `SELECT id, run, error, finished_at ${from} ORDER BY finished_at DESC LIMIT ?`,
        limit,
      ),
    };
  }

  /** The seconds in which the run's first and last rollouts ended. */
  span(run: number): { first: number; last: number } | undefined {
    const from = "FROM timeline WHERE run = @run AND width_seconds = 1";
    const sql = `SELECT (SELECT min(start) ${from}) AS first, (SELECT max(start) ${from}) AS last`;
    const span = this.database.get<{ first: number | null; last: number }>(sql, { run });
    return span?.first == null ? undefined : { first: span.first, last: span.last };
  }

  /** The last seconds in which rollouts ended, the latest first. */
  latestSeconds(run: number, since: number, limit: number): { start: number; count: number }[] {
    const sql = `SELECT start, succeeded + failed AS count FROM timeline
      WHERE run = ? AND width_seconds = 1 AND start >= ? AND count > 0 ORDER BY start DESC LIMIT +?`;
    return this.database.all(sql, run, since, limit);
  }

  /** Evenly spaced, with the empty steps filled in. */
  timeline(
    run: number,
    from: number,
    to: number,
    finished: number,
  ): { step_seconds: number; timeline: TimelinePoint[] } {
    const least = (to - from) / Math.min(Math.max(finished / ROLLOUTS_A_POINT, POINTS_MIN), POINTS_MAX);
    const step = STEPS_SECONDS.find((seconds) => seconds >= least) ?? Math.ceil(least / 86_400) * 86_400;
    const first = Math.floor(from / step) * step;
    const points = this.database.all<TimelinePoint>(
      `SELECT start - start % CAST(@step AS INTEGER) AS start, sum(succeeded) AS succeeded, sum(failed) AS failed,
         sum(score_sum) / sum(scored) AS mean_score,
         sum(duration_ms_sum) / sum(durations) AS mean_duration_ms
       FROM timeline WHERE run = @run AND width_seconds = @width AND timeline.start >= @first GROUP BY 1`,
      { run, step, first, width: WIDTHS_SECONDS.find((width) => width <= step) },
    );
    const byStart = new Map(points.map((point) => [point.start, point]));
    const timeline = Array.from({ length: Math.floor((to - first) / step) + 1 }, (_, index) => {
      const start = first + index * step;
      return (
        byStart.get(start) ?? {
          start,
          succeeded: 0,
          failed: 0,
          mean_score: null,
          mean_duration_ms: null,
        }
      );
    });
    return { step_seconds: step, timeline };
  }
}

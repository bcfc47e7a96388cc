import type { RunSummary } from "../schemas/summary.js";
import type { Run } from "../store/runs.js";
import type { Store } from "../store/store.js";

/** Of seconds in which a rollout ended. */
const SECONDS_READ_MAX = 60;
/** A gap between endings is a pause if it is longer than this, and than a few rollouts take. */
const PAUSE_SECONDS_MIN = 3;
const PAUSE_ROLLOUTS = 3;

/** The rate of a live run, over its latest endings. A pause that is over says nothing of the time left. */
export function paceOf(
  store: Store,
  run: Run,
  meanDurationMs: number,
  left: number,
): Pick<RunSummary, "per_second" | "seconds_left"> {
  const now = Date.now() / 1000;
  const since = run.resumed_at ?? run.created_at;
  const gapMax = Math.max(PAUSE_SECONDS_MIN, (PAUSE_ROLLOUTS * meanDurationMs) / 1000);
  const seconds = store.sums.latestSeconds(run.id, Math.floor(since), SECONDS_READ_MAX + 1);
  const before = seconds.length > SECONDS_READ_MAX ? (seconds.pop()?.start ?? 0) + 1 : since;
  const ends = [...seconds.map(({ start }) => Math.min(start + 1, now)), before];
  const silence = now - (ends[0] ?? now);
  let [count, elapsed] = [0, silence];
  seconds.forEach((second, at) => {
    count += second.count;
    elapsed += Math.min((ends[at] ?? 0) - (ends[at + 1] ?? 0), gapMax);
  });
  const per_second = count / Math.max(elapsed, 0.001);
  const isMoving = per_second > 0 && silence < 2 * gapMax && store.models.pause() === null;
  return { per_second, seconds_left: isMoving && left > 0 ? left / per_second : null };
}

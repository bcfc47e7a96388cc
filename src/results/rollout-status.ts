import type { RolloutSummary } from "../rollout/inspection.js";
import type { StoredSummary } from "../store/listing.js";
import { GATEWAY_RUN } from "../store/rows.js";
import type { Store } from "../store/store.js";
import { nameOfRun } from "./names.js";

/** Nothing in such a run changes until it is resumed. The gateway's rollouts carry on without it. */
export const isAbandoned = (store: Store, run: number): boolean =>
  run !== GATEWAY_RUN && !store.runs.isLive(run);

/** Adds what the stored row alone cannot tell. */
export function rolloutSummary(store: Store, stored: StoredSummary): RolloutSummary {
  const { run, started_at, duration_ms } = stored;
  const status = statusOf(store, stored);
  const isUnderWay = (status === "running" || status === "stopping") && started_at !== null;
  const elapsed_ms = isUnderWay ? Math.max(Math.round(Date.now() - started_at * 1000), 0) : duration_ms;
  return { ...stored, run: nameOfRun(store, run), status, elapsed_ms };
}

function statusOf(store: Store, stored: StoredSummary): RolloutSummary["status"] {
  if (stored.is_unconfirmed) return "unconfirmed";
  if (stored.state === "running" && isAbandoned(store, stored.run)) return "interrupted";
  return stored.is_cancelling ? "stopping" : stored.state;
}

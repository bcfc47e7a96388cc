import { nameOfRun } from "../runs/names.js";
import type { RolloutSummary } from "../schemas/inspection.js";
import type { StoredSummary } from "../store/listing.js";
import type { Store } from "../store/store.js";

/** Nothing in such a run changes until it is resumed. A gateway's rollouts carry on without it. */
export function isAbandoned(store: Store, id: number): boolean {
  const run = store.runs.get(id);
  return !run || (!run.is_served && !store.runs.isLive(run));
}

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
  if (stored.is_replaced) return "replaced";
  return stored.is_cancelling ? "stopping" : stored.state;
}

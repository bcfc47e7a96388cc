import { withPlainLetters } from "../json/escapes.js";
import { nameOfRun } from "../runs/names.js";
import type { RolloutSummary } from "../schemas/inspection.js";
import { lastLineOf } from "../scoring/last-line.js";
import { CUT_SHORT, isAmong } from "../scoring/reasons.js";
import type { StoredSummary } from "../store/listing.js";
import type { Store } from "../store/store.js";
import { nameOfTask } from "./names.js";

const INPUT_PREVIEW_LENGTH = 200;

export const previewOf = (input: string): string => withPlainLetters(input.slice(0, INPUT_PREVIEW_LENGTH));

/** Nothing in such a run changes until it is resumed. A gateway's rollouts carry on without it. */
export function isAbandoned(store: Store, id: number): boolean {
  const run = store.runs.get(id);
  return !run || (!run.is_served && !store.runs.isLive(run));
}

/** Undefined once it has been deleted. */
export function rolloutSummary(store: Store, id: string): RolloutSummary | undefined {
  const found = store.listing.summary(id);
  if (!found) return undefined;
  const { input, ...stored } = found;
  const { run, started_at, duration_ms, reason, reward } = stored;
  const status = statusOf(store, found);
  const isUnderWay = (status === "running" || status === "stopping") && started_at !== null;
  const report = reason !== null || reward === 0 ? store.endings.reportOf(id) : undefined;
  return {
    ...stored,
    status,
    run: nameOfRun(store, run),
    task_name: nameOfTask(store.runs.get(run), input),
    input_preview: previewOf(input),
    last_line: (report && lastLineOf(report)) ?? null,
    elapsed_ms: isUnderWay ? Math.max(Math.round(Date.now() - started_at * 1000), 0) : duration_ms,
  };
}

function statusOf(store: Store, stored: StoredSummary): RolloutSummary["status"] {
  if (stored.is_unconfirmed) return "unconfirmed";
  if (stored.state === "running" && isAbandoned(store, stored.run)) return "interrupted";
  if (stored.is_replaced) return "replaced";
  if (isAmong(CUT_SHORT, stored.reason)) return "interrupted";
  return stored.is_cancelling ? "stopping" : stored.state;
}

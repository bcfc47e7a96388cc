import { retryDelayMs } from "../../controller/retry.js";
import { type Api, ApiError, REQUEST_MS_MAX } from "../../kubernetes/api.js";
import type { Job } from "../../kubernetes/objects.js";
import { pause } from "../../scope/deadline.js";
import type { Admission } from "./admission.js";

/** The API server will never take this manifest. */
const INVALID_STATUSES = [400, 413, 422];
/** For a request in flight, and for clocks that differ. */
const TTL_MARGIN_MS = REQUEST_MS_MAX + 5000;

export interface Creation {
  api: Api;
  admission: Admission;
  manifest: Job;
  ttlSeconds: number;
  /** Since when a Job of this rollout may have existed, if an earlier controller may have sent it. */
  doubtSinceMs: number | undefined;
  /** No further create is sent once this aborts. */
  signal: AbortSignal;
  /** The watch has told of the Job. */
  isSeen(): boolean;
  /** A create may have been carried out. */
  onDoubt(): void;
  onWaiting(reason: string): void;
}

/**
 * Creates a Job at most once. While a Job exists its name refuses a second, but the TTL frees the name, so a
 * create whose fate is unknown is repeated only while the TTL cannot have passed. Returns the Job if this made
 * it; otherwise the caller must look for one. Rejects if the manifest is invalid.
 */
export async function createJob(creation: Creation): Promise<Job | undefined> {
  const { api, admission, manifest, ttlSeconds, signal } = creation;
  let { doubtSinceMs } = creation;
  for (let failures = 1; ; failures++) {
    const giveBackTurn = await admission.turn(signal);
    await api.clearance(signal);
    const sentAtMs = Date.now();
    const couldHaveExpired =
      doubtSinceMs !== undefined && sentAtMs + TTL_MARGIN_MS >= doubtSinceMs + ttlSeconds * 1000;
    if (signal.aborted || couldHaveExpired || creation.isSeen()) return void giveBackTurn();
    try {
      return await api.json<Job>({ method: "POST", resource: "jobs", body: manifest, signal });
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      if (INVALID_STATUSES.includes(error.status ?? 0)) throw error;
      // A quota that is being updated at the same time answers 409 too.
      if (error.status === 409 && error.message.includes("already exists")) return void creation.onDoubt();
      if (error.mayHaveApplied) {
        doubtSinceMs ??= sentAtMs;
        creation.onDoubt();
      } else {
        giveBackTurn();
      }
      if (error.status !== 429 && error.status !== 409) creation.onWaiting(error.message);
    }
    await pause(retryDelayMs(failures), signal);
  }
}

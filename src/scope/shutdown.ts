import { type Clock, systemClock } from "./clock.js";
import { within } from "./deadline.js";
import { deferred } from "./deferred.js";
import type { Stoppable } from "./stoppable.js";

export interface ShutdownOptions {
  /** For `drain` and the graceful stop together. Default 15 s. */
  gracefulMs?: number;
  /** Default 15 s. */
  forcedMs?: number;
  /** Default 2 s. */
  flushMs?: number;
  /** Lets work in flight finish before anything is stopped. */
  drain?: () => Promise<unknown>;
  /** Runs last, whatever happened before. */
  flush?: () => Promise<unknown>;
  /** Ends the graceful phase at once. */
  skip?: AbortSignal;
  clock?: Clock;
}

/**
 * Stops gracefully, then by force, then flushes, each on a budget of its own. Rejects if the forced stop
 * was not confirmed, or if `drain` or `flush` threw.
 */
export async function shutdown(owner: Stoppable, options: ShutdownOptions = {}): Promise<void> {
  const { gracefulMs = 15_000, forcedMs = 15_000, flushMs = 2000, clock = systemClock } = options;
  const { drain, flush, skip } = options;
  const failures: unknown[] = [];
  const attempt = async (work: (() => Promise<unknown>) | undefined): Promise<void> => {
    try {
      await work?.();
    } catch (error) {
      failures.push(error);
    }
  };

  let isGraceOver = skip?.aborted === true;
  const stopGracefully = async (): Promise<void> => {
    if (drain) await attempt(drain);
    if (!isGraceOver) await owner.stop({ cause: "shutdown" });
  };
  const hasStopped = deferred<boolean>();
  const giveUp = (): void => hasStopped.resolve(false);
  const cancelBudget = clock.after(gracefulMs, giveUp);
  skip?.addEventListener("abort", giveUp);
  if (isGraceOver) giveUp();
  else stopGracefully().then(() => hasStopped.resolve(true), giveUp);
  const needsForce = !(await hasStopped.promise);
  isGraceOver = true;
  cancelBudget();
  skip?.removeEventListener("abort", giveUp);

  if (needsForce) {
    await attempt(() =>
      within(forcedMs, "The forced stop", owner.stop({ cause: "shutdown", force: true }), clock),
    );
  }
  // Logs that cannot be written in time say nothing about what is still running.
  await within(flushMs, "The flush", attempt(flush), clock).catch(() => {});

  if (failures.length === 1) throw failures[0];
  if (failures.length > 1) throw new AggregateError(failures, failures.map(String).join("; "));
}

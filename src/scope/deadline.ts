import { type Clock, systemClock } from "./clock.js";

export class DeadlineError extends Error {
  override readonly name = "DeadlineError";
}

/** Bounds the wait, not the work: the same promise can be awaited again later. */
export function within<T>(
  deadlineMs: number,
  what: string,
  work: Promise<T>,
  clock: Clock = systemClock,
): Promise<T> {
  return new Promise((resolve, reject) => {
    const cancel = clock.after(deadlineMs, () =>
      reject(new DeadlineError(`${what} did not finish within ${deadlineMs} ms`)),
    );
    work.then(resolve, reject).finally(cancel);
  });
}

/** Resolves after the delay, or early once the signal aborts. */
export function pause(delayMs: number, signal?: AbortSignal, clock: Clock = systemClock): Promise<void> {
  return new Promise((resolve) => {
    if (signal?.aborted) return resolve();
    const finish = (): void => {
      cancel();
      signal?.removeEventListener("abort", finish);
      resolve();
    };
    const cancel = clock.after(delayMs, finish);
    signal?.addEventListener("abort", finish);
  });
}

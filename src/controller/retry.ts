import type { Clock } from "../scope/clock.js";
import { pause } from "../scope/deadline.js";
import { type Observer, QueueUnavailableError } from "./ports.js";

const DELAY_MS_FIRST = 100;
const DELAY_MS_MAX = 5000;

/** The wait after that many failures in a row. */
export const retryDelayMs = (failures: number): number =>
  Math.min(DELAY_MS_MAX, DELAY_MS_FIRST * 2 ** (failures - 1));

/** Repeats a call for as long as the queue is unavailable. Once `until` aborts, it throws that reason. */
export async function retry<T>(
  what: string,
  call: () => Promise<T>,
  until: AbortSignal,
  { clock, observer }: { clock: Clock; observer: Observer },
  rolloutId?: string,
): Promise<T> {
  for (let failures = 1; ; failures++) {
    try {
      return await call();
    } catch (error) {
      until.throwIfAborted();
      if (!(error instanceof QueueUnavailableError)) throw error;
      if (failures === 1)
        observer.onTrouble?.(`Could not ${what}, and will keep trying: ${error.message}`, rolloutId);
    }
    await pause(retryDelayMs(failures), until, clock);
    until.throwIfAborted();
  }
}

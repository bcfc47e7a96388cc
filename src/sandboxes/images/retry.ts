import { pause } from "../../scope/deadline.js";

const DELAY_MS_FIRST = 250;
const DELAY_MS_MAX = 30_000;
/** Which take a minute and a half. */
const TRIES_DEFAULT = 10;
const LIMITED_MS_MAX = 60 * 60_000;

export interface RetryAdvice {
  /** A limit on the rate of requests is waited out for an hour, however many tries that takes. */
  isRateLimit?: boolean;
  waitMs?: number;
  triesMax?: number;
  /** This try got further than the last, so the count starts again. */
  madeProgress?: boolean;
}

/** A failure that another try may not meet. */
export class TemporaryError extends Error {
  constructor(
    message: string,
    readonly advice: RetryAdvice = {},
  ) {
    super(message);
  }
}

export interface RetryOptions {
  signal?: AbortSignal;
  tell(step: string): void;
}

export async function retrying<Result>(
  work: () => Promise<Result>,
  { signal, tell }: RetryOptions,
): Promise<Result> {
  const givesUpAt = Date.now() + LIMITED_MS_MAX;
  for (let tries = 1; ; tries++) {
    try {
      return await work();
    } catch (error) {
      if (signal?.aborted || !(error instanceof TemporaryError)) throw error;
      const { isRateLimit, waitMs = 0, triesMax = TRIES_DEFAULT, madeProgress } = error.advice;
      if (madeProgress) tries = 1;
      const delayMs = Math.max(waitMs, Math.min(DELAY_MS_FIRST * 2 ** (tries - 1), DELAY_MS_MAX));
      if (Date.now() + delayMs > givesUpAt || (!isRateLimit && tries >= triesMax)) throw error;
      tell(`${error.message}; trying again in ${Math.ceil(delayMs / 1000)} s`);
      await pause(delayMs, signal);
      signal?.throwIfAborted();
    }
  }
}

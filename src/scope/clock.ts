/** Time, passed in so that a simulation can drive it. */
export interface Clock {
  /** Milliseconds since the epoch. */
  now(): number;
  /** Calls back once, and returns what cancels that. */
  after(delayMs: number, callback: () => void): () => void;
}

/** Node fires a longer timer at once. */
const TIMER_MS_MAX = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => Date.now(),
  after(delayMs, callback) {
    let cancel: () => void;
    const wait = (leftMs: number): void => {
      const timer = setTimeout(
        () => {
          if (leftMs > TIMER_MS_MAX) return wait(leftMs - TIMER_MS_MAX);
          // After a blocked event loop, timers run before I/O. An answer that came in time is read first.
          const immediate = setImmediate(callback);
          cancel = () => clearImmediate(immediate);
        },
        Math.min(leftMs, TIMER_MS_MAX),
      );
      cancel = () => clearTimeout(timer);
    };
    wait(delayMs);
    return () => cancel();
  },
};

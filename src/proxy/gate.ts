import type { Pause, ProxyState } from "../rollout/model.js";

/** A call that had not reached the model when the proxy was paused. */
export class PausedError extends Error {
  override readonly name = "PausedError";

  constructor(readonly pause: Pause) {
    super("gateway paused");
  }
}

/** Decides when a call may go to the model: not while paused, not too many at once, not before Retry-After. */
export class Gate {
  #pause: Pause | null = null;
  #retryAfterSeconds = 5;
  #inflight = 0;
  #freeSlots: number;
  readonly #notBefore = new Map<string, number>();
  /** Each ends its wait when called. `#queue` holds those that wait for a slot, in order. */
  readonly #waiting = new Set<(error?: unknown) => void>();
  readonly #queue = new Set<() => void>();

  constructor(slots = Number.POSITIVE_INFINITY) {
    this.#freeSlots = slots;
  }

  get state(): ProxyState {
    return {
      paused: this.#pause !== null,
      retry_after_seconds: this.#retryAfterSeconds,
      reason: this.#pause?.reason ?? null,
      inflight: this.#inflight,
    };
  }

  /** A pause also turns away every call that is only waiting, so that none can hold up the drain. */
  setPause(pause: Pause | null): void {
    this.#pause = pause;
    if (pause === null) return;
    this.#retryAfterSeconds = pause.retry_after_seconds;
    for (const finish of this.#waiting) finish(new PausedError(pause));
  }

  /** Counts `call` as in flight, and runs it in its turn. */
  async pass(signal: AbortSignal, call: () => Promise<void>): Promise<void> {
    if (this.#pause) throw new PausedError(this.#pause);
    this.#inflight++;
    let hasSlot = false;
    try {
      if (this.#freeSlots > 0) this.#freeSlots--;
      else await this.#wait(signal, (finish) => this.#enqueue(finish));
      hasSlot = true;
      await call();
    } finally {
      this.#inflight--;
      if (hasSlot) this.#handOnSlot();
    }
  }

  /** One call's Retry-After holds back every call to that endpoint. */
  holdBack(endpoint: string, delayMs: number): void {
    this.#notBefore.set(endpoint, Math.max(this.#notBefore.get(endpoint) ?? 0, performance.now() + delayMs));
  }

  /** Waits for at least `delayMs`, and until the endpoint is no longer held back. */
  async clearance(endpoint: string, delayMs: number, signal: AbortSignal): Promise<void> {
    const earliest = performance.now() + delayMs;
    for (;;) {
      const leftMs = Math.max(earliest, this.#notBefore.get(endpoint) ?? 0) - performance.now();
      if (leftMs <= 0) break;
      await this.#wait(signal, (finish) => {
        const timer = setTimeout(finish, leftMs);
        return () => clearTimeout(timer);
      });
    }
    this.#notBefore.delete(endpoint);
  }

  #enqueue(finish: () => void): () => void {
    this.#queue.add(finish);
    return () => this.#queue.delete(finish);
  }

  #handOnSlot(): void {
    const [next] = this.#queue;
    if (next) next();
    else this.#freeSlots++;
  }

  /** `begin` arranges for `finish` to be called, and returns what undoes that. */
  #wait(signal: AbortSignal, begin: (finish: () => void) => () => void): Promise<void> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      if (this.#pause) throw new PausedError(this.#pause);
      const onAbort = (): void => finish(signal.reason);
      const finish = (error?: unknown): void => {
        undo();
        this.#waiting.delete(finish);
        signal.removeEventListener("abort", onAbort);
        if (error === undefined) resolve();
        else reject(error);
      };
      const undo = begin(finish);
      this.#waiting.add(finish);
      signal.addEventListener("abort", onAbort);
    });
  }
}

import type { Pause, ProxyState } from "../schemas/model.js";

/** A call that had not reached the model when the proxy was paused. */
export class PausedError extends Error {
  override readonly name = "PausedError";

  constructor(readonly pause: Pause) {
    super("gateway paused");
  }
}

/** The calls that share a limit on how many may be at the server, and the order in which they wait. */
export interface Lane {
  name: string;
  width: number;
}

/** Who waits. Only a call to a trainer's servers obeys its pause. */
export interface Waiter {
  signal: AbortSignal;
  isPausable: boolean;
}

/** Decides when a call may go to the model: not while paused, not too many at once, not before Retry-After. */
export class Gate {
  #pause: Pause | null = null;
  #retryAfterSeconds = 5;
  #inflight = 0;
  #unpausable = 0;
  readonly #notBefore = new Map<string, number>();
  readonly #lanes = new Map<string, { taken: number; queue: Set<() => void> }>();
  /** Each ends its wait when called. */
  readonly #pausable = new Set<(error?: unknown) => void>();
  readonly #paused = new Set<() => void>();

  /** While it is paused, `inflight` counts only what the trainer must wait for. */
  get state(): ProxyState {
    return {
      paused: this.#pause !== null,
      retry_after_seconds: this.#retryAfterSeconds,
      reason: this.#pause?.reason ?? null,
      inflight: this.#inflight - (this.#pause ? this.#unpausable : 0),
    };
  }

  /** A pause also turns away every call that is only waiting, so that none can hold up the drain. */
  setPause(pause: Pause | null): void {
    this.#pause = pause;
    this.#retryAfterSeconds = pause?.retry_after_seconds ?? this.#retryAfterSeconds;
    if (pause) for (const finish of this.#pausable) finish(new PausedError(pause));
    else for (const finish of this.#paused) finish();
  }

  /** Counts `call` as in flight, and runs it in its turn. */
  async pass(waiter: Waiter, lane: Lane | undefined, call: () => Promise<void>): Promise<void> {
    this.refuseIfPaused(waiter);
    this.#inflight++;
    this.#unpausable += Number(!waiter.isPausable);
    let leave: (() => void) | undefined;
    try {
      if (lane) leave = await this.#enter(waiter, lane);
      await call();
    } finally {
      this.#inflight--;
      this.#unpausable -= Number(!waiter.isPausable);
      leave?.();
    }
  }

  /** Waits for the resume, or rejects with the pause after `waitMsMax`. */
  async resumed(signal: AbortSignal, waitMsMax: number): Promise<void> {
    const pause = this.#pause;
    if (!pause) return;
    await this.#wait({ signal, isPausable: false }, (finish) => {
      const timer = setTimeout(() => finish(new PausedError(pause)), waitMsMax);
      this.#paused.add(finish);
      return () => {
        clearTimeout(timer);
        this.#paused.delete(finish);
      };
    });
  }

  /** One call's Retry-After holds back every call to that model at that endpoint. */
  holdBack(server: string, delayMs: number): void {
    if (delayMs > 0)
      this.#notBefore.set(server, Math.max(this.#notBefore.get(server) ?? 0, performance.now() + delayMs));
  }

  /** Waits for at least `delayMs`, and until the server is no longer held back. */
  async clearance(waiter: Waiter, server: string, delayMs: number): Promise<void> {
    const earliest = performance.now() + delayMs;
    for (;;) {
      const leftMs = Math.max(earliest, this.#notBefore.get(server) ?? 0) - performance.now();
      if (leftMs <= 0) break;
      await this.#wait(waiter, (finish) => {
        const timer = setTimeout(finish, leftMs);
        return () => clearTimeout(timer);
      });
    }
    this.#notBefore.delete(server);
  }

  /** Resolves to what hands the place on. */
  async #enter(waiter: Waiter, { name, width }: Lane): Promise<() => void> {
    const lane = this.#lanes.get(name) ?? { taken: 0, queue: new Set() };
    this.#lanes.set(name, lane);
    if (lane.taken < width) lane.taken++;
    else
      await this.#wait(waiter, (finish) => {
        lane.queue.add(finish);
        return () => lane.queue.delete(finish);
      });
    return () => {
      const [next] = lane.queue;
      if (next) next();
      else if (--lane.taken === 0) this.#lanes.delete(name);
    };
  }

  refuseIfPaused({ isPausable }: Waiter): void {
    if (isPausable && this.#pause) throw new PausedError(this.#pause);
  }

  /** `begin` arranges for `finish` to be called, and returns what undoes that. */
  #wait(waiter: Waiter, begin: (finish: (error?: unknown) => void) => () => void): Promise<void> {
    const { signal, isPausable } = waiter;
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      this.refuseIfPaused(waiter);
      const onAbort = (): void => finish(signal.reason);
      const finish = (error?: unknown): void => {
        undo();
        this.#pausable.delete(finish);
        signal.removeEventListener("abort", onAbort);
        if (error === undefined) resolve();
        else reject(error);
      };
      const undo = begin(finish);
      if (isPausable) this.#pausable.add(finish);
      signal.addEventListener("abort", onAbort);
    });
  }
}

import { pause } from "../../scope/deadline.js";
import { UNWANTED } from "../../scope/unwanted.js";

const WINDOW_MS = 60_000;
/** Claimed rollouts without a Job. More would only keep work from other controllers during a quota or an outage. */
const PENDING_MAX = 64;
/** Claims are made, and committed, in groups: with more pending than this, a claim can wait for company. */
const PENDING_LOW = 48;

/** Paces the creation of Jobs, so that a rollout is claimed only when its Job can follow. */
export class Admission {
  /** When each creation of the last minute was sent, oldest first. */
  readonly #sent: number[] = [];
  #pending = 0;
  #wake: (() => void) | undefined;

  constructor(private readonly perMinute: number) {}

  /** Waits until more rollouts could be started, and says how many. */
  async room(signal: AbortSignal): Promise<number> {
    for (;;) {
      const room = Math.min(PENDING_MAX, this.#allowance()) - this.#pending;
      if ((room > 0 && this.#pending <= PENDING_LOW) || signal.aborted) return room;
      const waited = new AbortController();
      const wake = (): void => waited.abort(UNWANTED);
      signal.addEventListener("abort", wake);
      this.#wake = wake;
      await pause(this.#untilOldestExpiresMs(), waited.signal);
      signal.removeEventListener("abort", wake);
    }
  }

  /** Counts a rollout as pending for as long as it is trying to create its Job. */
  async during<Result>(creation: () => Promise<Result>): Promise<Result> {
    this.#pending++;
    try {
      return await creation();
    } finally {
      if (--this.#pending <= PENDING_LOW) this.#wake?.();
    }
  }

  /** Waits for the rate to allow one creation. Returns what gives the turn back, if nothing was created. */
  async turn(signal: AbortSignal): Promise<() => void> {
    while (this.#allowance() <= 0 && !signal.aborted) await pause(this.#untilOldestExpiresMs(), signal);
    const at = performance.now();
    this.#sent.push(at);
    return () => {
      const index = this.#sent.lastIndexOf(at);
      if (index >= 0) this.#sent.splice(index, 1);
    };
  }

  #allowance(): number {
    while (this.#untilOldestExpiresMs() <= 0) this.#sent.shift();
    return this.perMinute - this.#sent.length;
  }

  #untilOldestExpiresMs(): number {
    const [oldest] = this.#sent;
    return oldest === undefined ? WINDOW_MS : oldest + WINDOW_MS - performance.now();
  }
}

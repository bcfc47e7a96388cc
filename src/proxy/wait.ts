import { type GatewayWatch, OUTAGE_MS_MIN } from "../client/gateway-watch.js";

/** The number that a controller gives a call which it forwards. */
export const CALL_HEADER = "x-reins-call";

/** Of a call that its agent gave up after `waitMs`, for `reinsMs` of which Reins had held or delayed it. */
export const isReinsFault = (reinsMs: number, waitMs: number): boolean =>
  reinsMs > Math.max(OUTAGE_MS_MIN, waitMs / 2);

/** An agent's wait for one call, and how much of it is not the model's. */
export class Wait {
  readonly startedAtMs = Date.now();
  /** Before the gateway came to read the request. */
  queuedMs: number;
  readonly #arrivedAt = performance.now();
  readonly #delayedBeforeMs: number;
  /** Absent while Reins holds the call. */
  #sentAt: number | undefined;

  constructor(private readonly watch: GatewayWatch) {
    this.queuedMs = watch.delayMs;
    this.#delayedBeforeMs = watch.delayedMs;
  }

  /** Returns how long it has been held until now. */
  noteSent(): number {
    this.#sentAt = performance.now();
    return this.#sentAt - this.#arrivedAt;
  }

  noteHeld(): void {
    this.#sentAt = undefined;
  }

  /** A controller has timed the whole wait, and so the call's way here. */
  noteWaited(waitMs: number): void {
    this.queuedMs = Math.max(this.queuedMs, waitMs - (performance.now() - this.#arrivedAt));
  }

  /** Why Reins is at fault if the agent gives up now: it has held the call back, or has been too busy to serve it. */
  get fault(): "held" | "slow" | undefined {
    const now = performance.now();
    const heldMs = (this.#sentAt ?? now) - this.#arrivedAt;
    const slowMs = this.queuedMs + this.watch.delayedMs - this.#delayedBeforeMs;
    const waitMs = this.queuedMs + now - this.#arrivedAt;
    if (!isReinsFault(heldMs + slowMs, waitMs)) return undefined;
    return heldMs > slowMs ? "held" : "slow";
  }
}

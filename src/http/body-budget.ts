import type { EventEmitter } from "node:events";
import { HttpError } from "./errors.js";

const WAIT_MS_MAX = 60_000;

const busy = (): HttpError =>
  new HttpError(503, "Too many large requests are in flight", { "retry-after": "1" });

/** Bounds the sum of the request bodies in memory. A body that must wait is simply not read yet. */
export class BodyBudget {
  #freeBytes: number;
  readonly #queue = new Set<{ bytes: number; grant(): void }>();

  constructor(bytesMax: number) {
    this.#freeBytes = bytesMax;
  }

  /** For a body that has begun, and would hold its room while it waited for more. Throws 503. */
  takeNow(bytes: number): void {
    if (bytes > this.#freeBytes) throw busy();
    this.#freeBytes -= bytes;
  }

  /** Undefined if there was room at once. Otherwise it waits its turn, or rejects with 503, as when `caller` closes. */
  take(bytes: number, caller: EventEmitter): Promise<void> | undefined {
    if (this.#queue.size === 0 && bytes <= this.#freeBytes) return void this.takeNow(bytes);
    return new Promise((resolve, reject) => {
      const giveUp = (): void => {
        if (!this.#queue.delete(waiter)) return;
        reject(busy());
        this.release(0);
      };
      const timer = setTimeout(giveUp, WAIT_MS_MAX).unref();
      caller.once("close", giveUp);
      const waiter = { bytes, grant: () => resolve(clearTimeout(timer)) };
      this.#queue.add(waiter);
    });
  }

  release(bytes: number): void {
    this.#freeBytes += bytes;
    for (const waiter of this.#queue) {
      if (waiter.bytes > this.#freeBytes) return;
      this.#queue.delete(waiter);
      this.takeNow(waiter.bytes);
      waiter.grant();
    }
  }
}

import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import { type Clock, systemClock } from "../scope/clock.js";
import { pause } from "../scope/deadline.js";
import { deferred } from "../scope/deferred.js";
import { Scope } from "../scope/scope.js";
import type { StopOptions, Stoppable } from "../scope/stoppable.js";
import { Life, type Observer, type Surroundings } from "./life.js";
import { persist } from "./persist.js";
import type { Ledger, Queue, Runner, Work } from "./ports.js";

/** Keeps a queue whose offers are all stale from being asked in a tight loop. */
const STALE_OFFER_PAUSE_MS = 20;

export interface ControllerOptions {
  queue: Queue;
  ledger: Ledger;
  runner: Runner;
  /** How many rollouts it holds at once. */
  slots: number;
  observer?: Observer;
  clock?: Clock;
  newToken?: () => string;
}

/**
 * Claims rollouts, launches each at most once, and reports how each ended. It works from construction.
 * To end it: `stop`, then wait a bounded time for `settled`, then `close`.
 */
export class Controller implements Stoppable {
  readonly #options: ControllerOptions;
  readonly #around: Surroundings;
  readonly #lives = new Set<Promise<void>>();
  readonly #halted = deferred<unknown>();
  readonly #stopping = new AbortController();
  readonly #closed = new AbortController();
  readonly #claiming: Promise<void>;
  #wake = deferred();

  constructor(options: ControllerOptions) {
    const { queue, ledger, runner, observer = {}, clock = systemClock } = options;
    setMaxListeners(0, this.#stopping.signal, this.#closed.signal);
    this.#options = options;
    this.#around = {
      queue,
      ledger,
      runner,
      observer,
      clock,
      works: new Scope<Work>({ clock }),
      stopping: this.#stopping.signal,
      closed: this.#closed.signal,
      halt: (error) => this.#halt(error),
    };
    this.#claiming = this.#claimUntilStopped().catch(this.#around.halt);
  }

  /** Resolves with the error that made it stop claiming, such as a full disk. Its owner should then stop it. */
  get halted(): Promise<unknown> {
    return this.#halted.promise;
  }

  /** Rollouts that it holds: being claimed, running, or not yet acknowledged and cleaned up. */
  get size(): number {
    return this.#lives.size;
  }

  /** Stops claiming, and stops what is running. What had already ended keeps its cause. */
  stop(options?: StopOptions): Promise<unknown> {
    this.#stopClaiming();
    return this.#around.works.stop(options);
  }

  /** After `stop`: resolves once every report has been acknowledged. */
  async settled(): Promise<void> {
    await this.#claiming;
    await Promise.all(this.#lives);
  }

  /** Gives up retrying. What is unsettled stays in the ledger for the next controller. */
  close(): void {
    this.#stopClaiming();
    this.#closed.abort();
  }

  async #claimUntilStopped(): Promise<void> {
    const { queue, runner, slots, newToken = randomUUID } = this.#options;
    const { ledger, stopping, clock } = this.#around;
    for (const entry of await ledger.recover()) this.#track(new Life(this.#around, entry).resume(entry));

    while (!stopping.aborted) {
      if (this.size >= slots) {
        this.#wake = deferred();
        await this.#wake.promise;
        continue;
      }
      const room = runner.room ? await runner.room(stopping) : slots;
      if (stopping.aborted) return;
      const wanted = Math.min(room, slots - this.size);
      const ask = (): Promise<string[]> => queue.offers(wanted, stopping);
      const ids = await persist("ask for work", ask, stopping, this.#around);
      if (stopping.aborted) return;
      const lives = ids.slice(0, wanted).map((id) => new Life(this.#around, { id, token: newToken() }));
      for (const life of lives) this.#track(life.begin());
      // Until these claims are answered, the queue would offer them again, and the runner not count them.
      const wins = await Promise.all(lives.map((life) => life.isWon));
      if (wins.length > 0 && !wins.includes(true)) await pause(STALE_OFFER_PAUSE_MS, stopping, clock);
    }
  }

  #track(life: Promise<void>): void {
    const tracked = life.catch(this.#around.halt).finally(() => {
      this.#lives.delete(tracked);
      this.#wake.resolve();
    });
    this.#lives.add(tracked);
  }

  #halt(error: unknown): void {
    const isOwnAbort = error === this.#stopping.signal.reason || error === this.#closed.signal.reason;
    if (isOwnAbort) return;
    this.#stopClaiming();
    this.#halted.resolve(error);
  }

  #stopClaiming(): void {
    this.#stopping.abort();
    this.#wake.resolve();
  }
}

import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import { type Clock, systemClock } from "../scope/clock.js";
import { pause } from "../scope/deadline.js";
import { deferred } from "../scope/deferred.js";
import { Scope } from "../scope/scope.js";
import type { StopOptions, Stoppable } from "../scope/stoppable.js";
import { type Dependencies, Launch } from "./launch.js";
import { lookingAhead } from "./lookahead.js";
import type { Ledger, Observer, Queue, Runner, Work } from "./ports.js";
import { retry } from "./retry.js";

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
  readonly #dependencies: Dependencies;
  readonly #launches = new Set<Promise<void>>();
  readonly #halted = deferred<unknown>();
  readonly #stopping = new AbortController();
  readonly #closed = new AbortController();
  readonly #claiming: Promise<void>;
  #wake = deferred();

  constructor(options: ControllerOptions) {
    const { ledger, runner, slots, observer = {}, clock = systemClock } = options;
    const queue = lookingAhead(options.queue, runner.preparer, slots);
    setMaxListeners(0, this.#stopping.signal, this.#closed.signal);
    this.#options = options;
    this.#dependencies = {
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
    this.#claiming = this.#claimUntilStopped().catch(this.#dependencies.halt);
  }

  /** Resolves with the error that made it stop claiming, such as a full disk. Its owner should then stop it. */
  get halted(): Promise<unknown> {
    return this.#halted.promise;
  }

  /** Rollouts that it holds: being claimed, running, or not yet acknowledged and cleaned up. */
  get size(): number {
    return this.#launches.size;
  }

  /** Stops claiming, and stops what is running. What had already ended keeps its cause. */
  stop(options?: StopOptions): Promise<unknown> {
    this.#stopClaiming();
    return this.#dependencies.works.stop(options);
  }

  /** After `stop`: resolves once every report has been acknowledged. */
  async settled(): Promise<void> {
    await this.#claiming;
    await Promise.all(this.#launches);
  }

  /** Gives up retrying. What is unsettled stays in the ledger for the next controller. */
  close(): void {
    this.#stopClaiming();
    this.#closed.abort();
  }

  async #claimUntilStopped(): Promise<void> {
    const { runner, slots, newToken = randomUUID } = this.#options;
    const { queue, ledger, stopping, clock } = this.#dependencies;
    for (const entry of await ledger.recover())
      this.#track(new Launch(this.#dependencies, entry).resume(entry));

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
      const ids = await retry("ask for work", ask, stopping, this.#dependencies);
      if (stopping.aborted) return;
      const launches = ids
        .slice(0, wanted)
        .map((id) => new Launch(this.#dependencies, { id, token: newToken() }));
      for (const launch of launches) this.#track(launch.begin());
      // Until these claims are answered, the queue would offer them again, and the runner not count them.
      const wins = await Promise.all(launches.map((launch) => launch.isWon));
      if (wins.length > 0 && !wins.includes(true)) await pause(STALE_OFFER_PAUSE_MS, stopping, clock);
    }
  }

  #track(launch: Promise<void>): void {
    const tracked = launch.catch(this.#dependencies.halt).finally(() => {
      this.#launches.delete(tracked);
      this.#wake.resolve();
    });
    this.#launches.add(tracked);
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

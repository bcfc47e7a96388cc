import { PassThrough } from "node:stream";
import { deferred } from "../../../src/scope/deferred.js";
import { unmeasuredOutcome } from "../../../src/tree/outcome.js";

const STUCK_AFTER_MS = 5000;

/** A tree as the keeper presents it, whose kills can be late, fail, or never finish. */
export class FakeTree {
  leftovers = [];
  /** The truth, for the checkers. */
  cause = undefined;
  exit = undefined;
  isEmpty = false;
  wasStopped = false;
  #world;
  #settled = { exited: deferred(), decided: deferred(), done: deferred(), empty: deferred() };

  constructor(world, { owner, isAgent }) {
    this.#world = world;
    this.pid = world.trees.push(this);
    Object.assign(this, { owner, isAgent });
    [this.stdin, this.stdout, this.stderr] = isAgent
      ? [new PassThrough(), new PassThrough(), null]
      : [null, null, null];
    for (const name of ["exited", "decided", "done"]) this[name] = this.#settled[name].promise;
    this.isUnkillable = world.fault(0.15);
    this.lingers = this.isUnkillable || (!isAgent && world.fault(0.5));
  }

  /** The root ends by itself. */
  exitWith(exitCode) {
    if (this.exit) return;
    this.#decide("exit");
    this.#observe({ exitCode, signal: null });
    if (!this.lingers) this.empty();
    else if (this.isAgent) this.#world.after(STUCK_AFTER_MS, () => this.#giveUp());
  }

  empty() {
    if (this.isEmpty) return;
    this.#world.note(`tree ${this.pid} is empty`);
    this.#observe({ exitCode: null, signal: "SIGKILL" });
    this.isEmpty = true;
    this.stdout?.end();
    this.#settled.done.resolve(this.#outcome());
    this.#settled.empty.resolve(this.#outcome());
  }

  stop({ force, cause = "cancelled" } = {}) {
    const world = this.#world;
    world.note(`tree ${this.pid} is stopped: ${cause}, force ${force}`);
    this.wasStopped = true;
    this.#decide(cause);
    if (this.isEmpty || !this.isUnkillable || world.isCalm) {
      world.soon(() => this.empty());
      return this.#settled.empty.promise;
    }
    const isNeverAnswered = world.fault(0.5);
    return new Promise((resolve, reject) => {
      this.#settled.empty.promise.then(resolve);
      world.after(STUCK_AFTER_MS, () => {
        this.#giveUp();
        if (!isNeverAnswered) reject(new Error("not confirmed"));
      });
    });
  }

  setDeadline() {}

  async inspect() {
    if (this.isEmpty || this.#world.fault(0.1)) throw new Error("unavailable");
    await new Promise((resolve) => this.#world.soon(resolve));
    return { memoryBytes: 1, cpuMs: 0, processes: [], truncated: false };
  }

  #decide(cause) {
    this.cause ??= cause;
    this.#settled.decided.resolve(cause);
  }

  #observe(exit) {
    this.exit ??= exit;
    this.#settled.exited.resolve(exit);
  }

  #giveUp() {
    if (this.isEmpty) return;
    this.#world.note(`tree ${this.pid} is stuck`);
    this.#observe({ exitCode: null, signal: null });
    this.stdout?.end();
    this.#settled.done.resolve(this.#outcome());
  }

  #outcome() {
    return { ...unmeasuredOutcome(this.cause, this.isEmpty), ...this.exit };
  }
}

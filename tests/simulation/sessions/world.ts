import { setImmediate as nextTurn } from "node:timers/promises";

/** Enough for a message to pass through the wire, the SDK and a handler with nothing to show for it. */
const QUIET_TURNS = 4;

/** Time, chance and the record of one simulated run. Everything in it follows from the seed. */
export class World {
  trees = [];
  trace = [];
  violations = [];
  /** Once set, nothing new goes wrong and whatever was stuck gives way. */
  isCalm = false;
  #state;
  #now = 0;
  #timers = [];

  constructor(seed) {
    this.#state = Math.imul(seed + 1, 0x9e3779b1) || 1;
  }

  random() {
    this.#state ^= this.#state << 13;
    this.#state ^= this.#state >>> 17;
    this.#state ^= this.#state << 5;
    return (this.#state >>> 0) / 2 ** 32;
  }

  pick = (...choices) => choices[Math.floor(this.random() * choices.length)];
  fault = (chance) => this.random() < chance && !this.isCalm;
  note = (event) => void this.trace.push(`${this.#now} ${event}`);
  require = (isKept, promise) => void (isKept || this.violations.push(`${this.#now} ${promise}`));

  now = () => this.#now;

  after = (delayMs, callback) => {
    const timer = { at: this.#now + delayMs, callback };
    this.#timers.splice(this.#timers.findLastIndex(({ at }) => at <= timer.at) + 1, 0, timer);
    return () => {
      this.#timers = this.#timers.filter((other) => other !== timer);
    };
  };

  /** Mostly at once. The other delays are on or near the host's deadlines, so that they race. */
  soon(callback) {
    const delayMs = this.fault(0.25) ? this.pick(1, 500, 2000, 5000, 10_000, 30_000) : 0;
    if (delayMs === 0) queueMicrotask(callback);
    else this.after(delayMs, callback);
  }

  get hasTimers() {
    return this.#timers.length > 0;
  }

  /** Calls `check` whenever the world has come to rest. */
  async pass(ms, check) {
    const end = this.#now + ms;
    for (;;) {
      await this.#rest();
      check();
      if (!(this.#timers[0]?.at <= end)) break;
      const { at, callback } = this.#timers.shift();
      this.#now = at;
      callback();
    }
    this.#now = end;
  }

  async #rest() {
    for (let quiet = 0; quiet < QUIET_TURNS; quiet++) {
      const events = this.trace.length;
      await nextTurn();
      if (this.trace.length > events) quiet = -1;
    }
  }
}

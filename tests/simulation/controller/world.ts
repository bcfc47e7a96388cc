/** Time, chance and the record of one simulated run. A seed decides everything that happens in it. */
export class World {
  nowMs = 0;
  /** While true, messages, disks, kills and processes fail. */
  isFaulty = true;
  readonly trace = [];
  #state;
  /** Latest first, so that the next is at the end. */
  readonly #timers = [];

  constructor(seed) {
    this.#state = seed;
  }

  /** mulberry32 */
  random() {
    this.#state = (this.#state + 0x6d2b79f5) | 0;
    let mixed = Math.imul(this.#state ^ (this.#state >>> 15), this.#state | 1);
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61);
    return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32;
  }

  between = (least, most) => least + Math.floor(this.random() * (most - least + 1));
  pick = (...choices) => choices[this.between(0, choices.length - 1)];
  chance = (probability) => this.random() < probability;
  fault = (probability) => this.isFaulty && this.chance(probability);

  after(delayMs, callback) {
    const timer = { atMs: this.nowMs + delayMs, callback };
    this.#timers.splice(this.#timers.findLastIndex(({ atMs }) => atMs > timer.atMs) + 1, 0, timer);
    return () => {
      timer.callback = undefined;
    };
  }

  /** Appends to the trace, which is all that the checkers see. */
  record(type, facts) {
    this.trace.push({ atMs: this.nowMs, type, ...facts });
  }

  /** Fires timers in order, letting all that follows from each happen before the next. */
  async run(untilMs, isDone = () => false) {
    await new Promise(setImmediate);
    while (this.#timers.at(-1)?.atMs <= untilMs && !isDone()) {
      const { atMs, callback } = this.#timers.pop();
      if (!callback) continue;
      this.nowMs = atMs;
      callback();
      await new Promise(setImmediate);
    }
  }
}

/** The modules that are replaced find the run in progress here. */
export const current = { world: undefined, hosts: undefined };

export const clock = {
  now: () => current.world.nowMs,
  after: (delayMs, callback) => current.world.after(delayMs, callback),
};

/** What a dead process gets for an answer. */
export const never = () => new Promise(() => {});

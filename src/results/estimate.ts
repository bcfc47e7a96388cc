export interface Estimate {
  mean: number;
  /** Null with fewer than two tasks. */
  standardError: number | null;
  /** The denominator. */
  count: number;
  /** Each over the tasks that have at least k scored samples. Empty unless tasks were sampled. */
  passAt: { k: number; chance: number; tasks: number }[];
}

const USUAL_KS = [1, 2, 5, 10, 20, 50, 100];

/** The chance that k of these samples, drawn without replacement, hold a pass (Chen et al., 2021). */
export function passAtK(samples: number, passes: number, k: number): number {
  let chanceOfNone = 1;
  for (let drawn = 0; drawn < k; drawn++)
    chanceOfNone *= Math.max(0, samples - passes - drawn) / (samples - drawn);
  return 1 - chanceOfNone;
}

/** A mean over rollouts, kept in running sums. Samples of a task are not independent, so its error is by task. */
export class Estimator {
  readonly #passAt: { k: number; sum: number; tasks: number }[];
  /** Of each task's sum `s` and number of scores `n`. */
  readonly #sums = { tasks: 0, s: 0, n: 0, ss: 0, sn: 0, nn: 0 };

  constructor(samples: number) {
    const ks = samples > 1 ? [...USUAL_KS.filter((k) => k < samples), samples] : [];
    this.#passAt = ks.map((k) => ({ k, sum: 0, tasks: 0 }));
  }

  /** A score of 1 or more is a pass. */
  addTask(scores: readonly number[]): void {
    const n = scores.length;
    if (n === 0) return;
    const s = scores.reduce((sum, score) => sum + score, 0);
    const sums = this.#sums;
    sums.tasks++;
    sums.s += s;
    sums.n += n;
    sums.ss += s * s;
    sums.sn += s * n;
    sums.nn += n * n;
    const passes = scores.filter((score) => score >= 1).length;
    for (const entry of this.#passAt.filter(({ k }) => k <= n)) {
      entry.sum += passAtK(n, passes, entry.k);
      entry.tasks++;
    }
  }

  /** Undefined if nothing was scored. */
  get estimate(): Estimate | undefined {
    const { tasks, s, n, ss, sn, nn } = this.#sums;
    if (n === 0) return undefined;
    const mean = s / n;
    const spread = Math.max(0, ss - 2 * mean * sn + mean * mean * nn);
    return {
      mean,
      standardError: tasks > 1 ? Math.sqrt((spread * tasks) / (tasks - 1)) / n : null,
      count: n,
      passAt: this.#passAt
        .filter((at) => at.tasks > 0)
        .map(({ k, sum, tasks }) => ({ k, chance: sum / tasks, tasks })),
    };
  }
}

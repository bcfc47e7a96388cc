import type { Score } from "../schemas/summary.js";
import type { TaskGroup } from "../scoring/task-scores.js";

const USUAL_KS = [1, 2, 5, 10, 20, 50, 100];

/** The chance that k of these samples, drawn without replacement, hold a pass (Chen et al., 2021). */
export function passAtK(samples: number, passes: number, k: number): number {
  let chanceOfNone = 1;
  for (let drawn = 0; drawn < k; drawn++)
    chanceOfNone *= Math.max(0, samples - passes - drawn) / (samples - drawn);
  return 1 - chanceOfNone;
}

export interface Scored {
  groups: readonly TaskGroup[];
  measure: Score["measure"];
  leftOut: number;
  samples: number;
}

/** A mean over rollouts. Samples of a task are not independent, so its error is by task. */
export function estimate({ groups, measure, leftOut, samples }: Scored): Score {
  const total = (part: (group: TaskGroup) => number): number =>
    groups.reduce((sum, group) => sum + part(group), 0);
  const tasks = total((group) => group.tasks);
  const scored = total((group) => group.tasks * group.scored);
  const sum = total((group) => group.score_sum);
  const mean = sum / scored;
  const squares = total((group) => group.task_square_sum);
  const spread =
    squares -
    total((group) => mean * group.scored * (2 * group.score_sum - mean * group.scored * group.tasks));
  const ks = samples > 1 && tasks > 0 ? [...USUAL_KS.filter((k) => k < samples), samples] : [];
  return {
    measure,
    mean: scored > 0 ? mean : null,
    // What is left of equal scores is rounding.
    standard_error:
      tasks < 2 ? null : spread < 1e-13 * squares ? 0 : Math.sqrt((spread * tasks) / (tasks - 1)) / scored,
    scored,
    tasks,
    left_out: leftOut,
    mean_with_left_out_as_zero: scored + leftOut > 0 ? sum / (scored + leftOut) : null,
    // A task that lost samples stays, with those that it has: without it, each k would be over other tasks.
    pass_at: ks.map((k) => ({
      k,
      chance:
        total((group) => group.tasks * passAtK(group.scored, group.passes, Math.min(k, group.scored))) /
        tasks,
    })),
  };
}

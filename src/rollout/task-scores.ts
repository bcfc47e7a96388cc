/** The scored samples of one task. */
export interface TaskScores {
  scored: number;
  passes: number;
  successes: number;
  reward_sum: number;
}

/** Tasks whose counts are the same. Here `reward_sum` is over all of them. */
export interface TaskGroup extends TaskScores {
  tasks: number;
  /** Of each task's own sum. */
  reward_square_sum: number;
}

export const NO_SCORES: TaskScores = { scored: 0, passes: 0, successes: 0, reward_sum: 0 };

/** A score of 1 or more is a pass. */
export function addScore(task: TaskScores, score: number, isSuccess: boolean, sign: 1 | -1 = 1): TaskScores {
  const scored = task.scored + sign;
  return {
    scored,
    passes: task.passes + sign * Number(score >= 1),
    successes: task.successes + sign * Number(isSuccess),
    reward_sum: scored === 0 ? 0 : task.reward_sum + sign * score,
  };
}

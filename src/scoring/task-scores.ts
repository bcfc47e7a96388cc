/** The scored samples of one task. */
export interface TaskScores {
  scored: number;
  passes: number;
  score_sum: number;
  /** Of each score. */
  score_square_sum: number;
}

/** Tasks whose counts are the same. Here `score_sum` is over all of them. */
export interface TaskGroup extends Omit<TaskScores, "score_square_sum"> {
  tasks: number;
  /** Of each task's own sum. */
  task_square_sum: number;
}

export const NO_SCORES: TaskScores = {
  scored: 0,
  passes: 0,
  score_sum: 0,
  score_square_sum: 0,
};

/** A score of 1 or more is a pass. */
export function addScore(task: TaskScores, score: number, sign: 1 | -1 = 1): TaskScores {
  const scored = task.scored + sign;
  return {
    scored,
    passes: task.passes + sign * Number(score >= 1),
    score_sum: scored === 0 ? 0 : task.score_sum + sign * score,
    score_square_sum: scored === 0 ? 0 : task.score_square_sum + sign * score ** 2,
  };
}

/** Several samples that all scored the same, within rounding, from which a trainer that compares them learns nothing. */
export const isUniform = ({ scored, score_sum, score_square_sum }: TaskScores): boolean =>
  scored > 1 && scored * score_square_sum - score_sum ** 2 <= 1e-13 * scored * (score_square_sum + 1e-3);

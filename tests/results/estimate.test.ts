import { expect, test } from "vitest";
import { estimate, passAtK } from "../../src/results/estimate.js";
import { addScore, NO_SCORES } from "../../src/scoring/task-scores.js";

function estimateOf(samples, tasks) {
  const groups = tasks
    .filter((scores) => scores.length > 0)
    .map((scores) => scores.reduce((task, score) => addScore(task, score), NO_SCORES))
    .map((task) => ({ ...task, tasks: 1, task_square_sum: task.score_sum ** 2 }));
  return estimate({
    groups,
    measure: "reward",
    samples,
    leftOut: tasks.length * samples - tasks.flat().length,
  });
}

test("pass@k is the chance that a draw of k holds a pass", () => {
  expect(passAtK(10, 3, 1)).toBeCloseTo(0.3);
  expect(passAtK(5, 2, 2)).toBeCloseTo(1 - 3 / 10);
  expect(passAtK(5, 2, 4)).toBe(1);
  expect(passAtK(5, 0, 5)).toBe(0);
});

test("with one sample, the standard error is the usual one", () => {
  expect(estimateOf(1, [[1], [0], [1], [0]])).toMatchObject({
    mean: 0.5,
    standard_error: expect.closeTo(Math.sqrt(1 / 3) / 2),
    scored: 4,
    pass_at: [],
  });
});

test("samples that only repeat each other do not shrink the error", () => {
  const once = estimateOf(1, [[1], [0], [1]]);
  const repeated = estimateOf(4, [Array(4).fill(1), Array(4).fill(0), Array(4).fill(1)]);
  expect(repeated.standard_error).toBeCloseTo(once.standard_error);
});

test("a task that lost a sample stays in every pass@k", () => {
  expect(estimateOf(2, [[1, 0], [0], []])).toMatchObject({
    tasks: 2,
    pass_at: [
      { k: 1, chance: 0.25 },
      { k: 2, chance: 0.5 },
    ],
    mean: 1 / 3,
    mean_with_left_out_as_zero: 1 / 6,
  });
});

test("equal scores have no error, whatever rounding leaves", () => {
  expect(estimateOf(1, Array(7).fill([0.1])).standard_error).toBe(0);
});

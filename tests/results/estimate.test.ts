import { expect, test } from "vitest";
import { Estimator, passAtK } from "../../src/results/estimate.js";

function estimateOf(samples, tasks) {
  const estimator = new Estimator(samples);
  for (const scores of tasks) estimator.addTask(scores);
  return estimator.estimate;
}

test("pass@k is the chance that a draw of k holds a pass", () => {
  expect(passAtK(10, 3, 1)).toBeCloseTo(0.3);
  expect(passAtK(5, 2, 2)).toBeCloseTo(1 - 3 / 10);
  expect(passAtK(5, 2, 4)).toBe(1);
  expect(passAtK(5, 0, 5)).toBe(0);
});

test("with one sample, the standard error is the usual one", () => {
  expect(estimateOf(1, [[1], [0], [1], [0]])).toEqual({
    mean: 0.5,
    standardError: expect.closeTo(Math.sqrt(1 / 3) / 2),
    count: 4,
    passAt: [],
  });
});

test("samples that only repeat each other do not shrink the error", () => {
  const once = estimateOf(1, [[1], [0], [1]]);
  const repeated = estimateOf(4, [Array(4).fill(1), Array(4).fill(0), Array(4).fill(1)]);
  expect(repeated.standardError).toBeCloseTo(once.standardError);
});

test("a task with too few scored samples is left out of that pass@k", () => {
  expect(estimateOf(2, [[1, 0], [0], []]).passAt).toEqual([
    { k: 1, chance: 0.25, tasks: 2 },
    { k: 2, chance: 1, tasks: 1 },
  ]);
});

import { expect, test } from "vitest";
import { violationIn } from "../../chaos/judge.js";
import { runChaos } from "../../chaos/run.js";
import { bareReport } from "../support/reports.js";
import { lacksTool } from "../support/requires.js";
import { scratchFolder } from "../support/scratch.js";

test("a short chaos run breaks no promise", { timeout: 300_000 }, async () => {
  const { faults, violations } = await runChaos({
    rollouts: 500,
    seed: "ci",
    folder: scratchFolder(),
    hasSandboxes: !lacksTool("bwrap"),
  });
  expect(violations).toEqual([]);
  expect(faults.size).toBeGreaterThan(0);
});

const ended = (state, outcome) => ({
  report: { ...bareReport(state, null), outcome },
  firstSeenState: state,
});
const honest = {
  task: { kind: "escape", number: 3, isCancelled: false },
  records: ["start", "exit 0"],
  faults: new Set(),
  ...ended("succeeded", { cause: "exit", exit_code: 0 }),
};

test.each([
  [undefined, {}],
  ["double launch", { records: ["start", "start", "exit 0"] }],
  ["never finished", { report: undefined }],
  ["acknowledged write lost", { hasLostEvent: true }],
  ["acknowledged write lost", { firstSeenState: "failed" }],
  ["a 0 that Reins caused", { task: { kind: "ask", number: 3 }, report: { ...honest.report, score: 0 } }],
  ["false outcome", { records: ["start"] }],
  ["false outcome", ended("failed", { cause: "exit", exit_code: 3 })],
  ...["timeout", "cancelled", "shutdown", "lost", "signal"].map((cause) => [
    "false outcome",
    ended("failed", { cause }),
  ]),
])("the judge finds %s in forged evidence (%#)", (violation, forgery) => {
  expect(violationIn({ ...honest, ...forgery })).toBe(violation);
});

import fc from "fast-check";
import { expect, test } from "vitest";
import { RawJson } from "../../src/json/raw-json.js";
import { firstRollouts } from "../../src/results/following.js";
import { Inspector } from "../../src/results/inspector.js";
import { StoreRuns } from "../../src/results/store-runs.js";
import { ModelKeys } from "../../src/runs/model-keys.js";
import { takeReport } from "../../src/runs/reports.js";
import { NO_CALLS } from "../../src/scoring/calls.js";
import { evidenceOfStep, unobserved } from "../../src/scoring/evidence.js";
import { outcomeToJson, unmeasuredOutcome } from "../../src/tree/outcome.js";
import { openStore } from "../support/store.js";

const ended = (cause, exit_code, { reward_file = null, ...facts } = {}) => ({
  ...evidenceOfStep({
    outcome: { ...outcomeToJson(unmeasuredOutcome(cause, true)), exit_code },
    reward_file,
  }),
  ...facts,
});
const REPORTS = [
  ended("exit", 0, { reward_file: { reward: 1 } }),
  ended("exit", 0, { reward_file: { reward: 0 }, stderr_tail: "wrong: 12" }),
  ended("exit", 0, { reward_file: { rewards: { reward: 0.3, style: 2 } } }),
  ended("exit", 0, { details: { warnings: ["odd"] } }),
  ended("exit", 0),
  ended("exit", 0),
  ended("exit", 1, { stderr_tail: "broke" }),
  ended("timeout", null),
  unobserved("setup_failed", "setup failed"),
  unobserved("shutdown", "stopped", "shutdown"),
  unobserved("controller_lost", "lost", "lost"),
];

const sum = (values) => values.reduce((total, value) => total + value, 0);
const countsOf = (values) =>
  Object.fromEntries(
    [...new Set(values)].map((value) => [value, values.filter((each) => each === value).length]),
  );
const choose = (n, k) => (k === 0 ? 1 : (n * choose(n - 1, k - 1)) / k);

/** From the results file alone, the way a user would. */
function workedOut(rows, { samples, train }) {
  const finished = rows.filter(({ state }) => state === "succeeded" || state === "failed");
  const scored = finished.filter(({ fault }) => fault !== "infrastructure");
  const hasRewards = train || scored.some(({ reward }) => reward !== null);
  const score = (row) => (hasRewards ? (row.reward ?? 0) : Number(row.state === "succeeded"));
  expect(rows.map((row) => row.score)).toEqual(rows.map((row) => (scored.includes(row) ? score(row) : null)));
  const tasks = [...new Set(scored.map(({ index }) => index))].map((index) =>
    scored.filter((row) => row.index === index).map(score),
  );
  const mean = sum(tasks.flat()) / scored.length;
  const spread = sum(tasks.map((scores) => (sum(scores) - mean * scores.length) ** 2));
  const passAt = (k) => (scores) => {
    const drawn = Math.min(k, scores.length);
    return 1 - choose(scores.filter((each) => each < 1).length, drawn) / choose(scores.length, drawn);
  };
  return {
    total: rows.length,
    ...{ queuing: 0, running: 0, succeeded: 0, failed: 0, ...countsOf(rows.map(({ state }) => state)) },
    scored: scored.length,
    left_out: finished.length - scored.length,
    replaced: sum(rows.map(({ tries }) => tries - 1)),
    mean: scored.length > 0 ? expect.closeTo(mean, 9) : null,
    standard_error:
      tasks.length > 1
        ? expect.closeTo(Math.sqrt((spread * tasks.length) / (tasks.length - 1)) / scored.length, 6)
        : null,
    pass_at: (samples > 1 && tasks.length > 0 ? [1, 2, 3] : []).map((k) => ({
      k,
      chance: expect.closeTo(sum(tasks.map(passAt(k))) / tasks.length, 9),
    })),
  };
}

test("after any history of retries, resumes and cancels, the API's figures are those of the results file", async () => {
  const store = openStore();
  const [runs, inspector] = [new StoreRuns(store, new ModelKeys(store)), new Inspector(store)];
  const step = fc.tuple(
    fc.constantFrom("end", "end", "end", "end", "end", "claim", "cancel", "interrupt", "resume"),
    fc.nat(20),
    fc.constantFrom(...REPORTS),
  );
  const rules = fc.record({
    samples: fc.constantFrom(1, 3),
    retries: fc.nat(2),
    retry_failed: fc.boolean(),
    train: fc.constantFrom(false, false, true),
  });
  let count = 0;
  const property = fc.asyncProperty(
    rules,
    fc.array(step, { maxLength: 40, size: "max" }),
    async (given, steps) => {
      const request = { ...given, name: `run-${count++}`, recipe: "r" };
      const { name } = await runs.start(
        request,
        [0, 1, 2, 3].map((n) => RawJson.of({ level: n % 2 })),
      );
      const run = store.runs.named(name).id;
      for (const [action, choice, report] of steps) {
        const unfinished = store.rollouts.ids(["queuing", "running"], 99, run);
        const id = unfinished[choice % unfinished.length] ?? "";
        if (action === "interrupt") await runs.interrupt(name);
        else if (action === "resume") await runs.start({ ...request, resume: true }, []);
        else if (action === "cancel") await runs.cancel(name, [choice % 4]);
        else
          await store.write(
            () =>
              store.claims.claim(id, "t") && action === "end" && takeReport(store, id, "t", report, NO_CALLS),
          );
      }

      let text = "";
      for await (const chunk of await inspector.export({ run: name, format: "jsonl", unfinished: true }))
        text += chunk;
      const rows = text.trim().split("\n").map(JSON.parse);
      const expected = workedOut(rows, given);
      const { selected, runs: listed } = await inspector.overview({ run: name });
      const report = await inspector.report({ run: name, by: "level" });
      for (const summary of [
        selected,
        listed.find((each) => each.name === name),
        report,
        (await runs.status(name)).summary,
      ])
        expect(summary).toMatchObject(expected);
      expect(sum(Object.values(report.groups).map(({ mean, scored }) => mean * scored))).toBeCloseTo(
        report.mean * report.scored,
        9,
      );

      const failed = rows.filter(({ state }) => state === "failed");
      const byKey = (list, key) => Object.fromEntries(list.map((each) => [each[key], each.count]));
      expect(byKey(selected.reasons, "reason")).toEqual(countsOf(failed.map(({ reason }) => reason)));
      expect(sum(selected.causes.map((each) => each.count))).toBe(expected.succeeded + expected.failed);
      expect(byKey(selected.warnings, "warning")).toEqual(
        countsOf(rows.flatMap(({ warnings = [] }) => warnings)),
      );
      expect(sum(selected.last_lines.map((each) => each.count))).toBe(
        rows.filter(({ reason, reward }) => reason || reward === 0).length,
      );
      expect(selected.rewards.style?.count ?? 0).toBe(rows.filter(({ rewards }) => rewards).length);
      expect(sum(selected.timeline.map((point) => point.failed))).toBe(failed.length);
      const points = selected.timeline.filter(({ mean_score }) => mean_score !== null);
      if (points.length === 1) expect(points[0].mean_score).toEqual(expected.mean);
      const cells = inspector.grid({ run: name }).tasks.flatMap((task) => task.cells);
      expect(cells.map(({ score }) => score)).toEqual(rows.map(({ score }) => score));
      const ids = failed.map(({ rollout_id }) => rollout_id);
      expect(
        (await firstRollouts(inspector, { run: name, state: "failed", limit: 50 }))
          .map(({ id }) => id)
          .sort(),
      ).toEqual(ids.sort());
      expect(ids).toEqual(expect.arrayContaining(selected.failures.map(({ id }) => id)));
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 60 });
});

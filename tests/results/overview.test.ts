import { expect, test } from "vitest";
import { outcomeToJson, unmeasuredOutcome } from "../../src/tree/outcome.js";
import { bareReport } from "../support/reports.js";
import { fill, inspectorOf } from "./filled.js";

test("the mean counts an agent's failure as 0, and leaves the infrastructure's out", async () => {
  const inspector = await inspectorOf([
    { id: "a", state: "succeeded", reward: 1 },
    { id: "b", state: "failed", fault: "agent", cause: "timeout", error: "timed out" },
    { id: "c", state: "failed", fault: "infrastructure", cause: "lost", error: "lost" },
    { id: "d", state: "running" },
  ]);
  const { runs, selected } = await inspector.overview({});
  expect(runs).toMatchObject([
    { name: "queue", total: 4, running: 1, failed: 2, infrastructure_faults: 1, mean_reward: 0.5 },
  ]);
  expect(selected.causes.map(({ cause }) => cause).sort()).toEqual(["exit", "lost", "timeout"]);
});

test.for([10, 5000, 400_000, 40_000_000])(
  "a history of %i seconds plots every ending once, in few points",
  async (seconds) => {
    let nowMs = 1.7e12;
    const inspector = await inspectorOf([], { now: () => nowMs });
    for (let n = 0; n < 20; n++, nowMs += seconds * 50)
      await fill(inspector.store, [{ id: `r${n}`, state: "succeeded" }]);
    const { timeline } = (await inspector.overview({})).selected;
    expect(timeline.reduce((sum, { succeeded }) => sum + succeeded, 0)).toBe(20);
    expect(timeline.length).toBeLessThan(125);
  },
);

test("failures and unconfirmed cleanup stay in view after the trainer has deleted them", async () => {
  let nowMs = Date.now();
  const failed = (id, clean) => ({ id, state: "failed", error: "broke", clean });
  const later = Array.from({ length: 80 }, (_, n) => failed(`r${n}`, true));
  const inspector = await inspectorOf([failed("stuck", false), failed("late", false), ...later], {
    now: () => nowMs++,
  });
  const { store } = inspector;
  await store.write(() => {
    const outcome = outcomeToJson(unmeasuredOutcome("exit", true));
    store.claims.finish("late", "token", { ...bareReport("failed", null), outcome });
    for (const id of ["stuck", "late", "r79"]) store.rollouts.delete(id);
  });
  const { unconfirmed, selected } = await inspector.overview({});
  expect(unconfirmed).toMatchObject({ count: 1, latest: [{ id: "stuck" }] });
  expect(selected.failures[0]).toMatchObject({ id: "r79", error: "broke" });
  expect(store.database.get("SELECT count(*) AS count FROM failures").count).toBeLessThan(55);
});

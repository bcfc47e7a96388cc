import fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { SORTS } from "../../src/schemas/inspection.js";
import { inspectorOf } from "./filled.js";

async function everyPage(inspector, query) {
  const pages = [];
  for (let cursor: string | null | undefined; cursor !== null; cursor = pages.at(-1).cursor) {
    pages.push(await inspector.list({ ...query, cursor }));
  }
  return { ids: pages.flatMap(({ items }) => items.map(({ id }) => id)), pages };
}

const ROLLOUTS = Array.from({ length: 900 }, (_, n) => {
  const state = ["succeeded", "failed", "succeeded", "running", "queuing", "failed", "succeeded"][n % 7];
  const ending = {
    cause: n % 5 ? "exit" : "timeout",
    reward: (n % 3) - 1,
    durationMs: (n * 37) % 50,
    clean: n % 11 > 0,
  };
  const error = state === "failed" ? `reason ${n % 2}` : null;
  return {
    id: `r${n}`,
    input: { word: n % 13 ? "hay" : "Needle" },
    state,
    ...(n % 7 !== 3 && n % 7 !== 4 && { ...ending, error }),
  };
});

test("paging through any filter and order gives exactly what sorting them all would", async () => {
  const inspector = await inspectorOf(ROLLOUTS);
  const filters = {
    state: fc.constantFrom("failed", "running"),
    cause: fc.constant("timeout"),
    reason: fc.constant("agent_failed"),
  };
  const queries = fc.record(
    {
      ...filters,
      unconfirmed: fc.boolean(),
      search: fc.constant("needle"),
      sort: fc.constantFrom(...SORTS),
      limit: fc.constantFrom(7, 250),
    },
    { requiredKeys: ["sort", "limit"] },
  );
  const property = fc.asyncProperty(queries, async (query) => {
    const key = { longest: "durationMs", "lowest-reward": "reward", "highest-reward": "reward" }[query.sort];
    const expected = ROLLOUTS.filter(
      (rollout) =>
        ["state", "cause"].every((name) => !query[name] || rollout[name] === query[name]) &&
        (!query.reason || (rollout.state === "failed" && rollout.cause === "exit")) &&
        (!query.unconfirmed || rollout.clean === false) &&
        (!query.search || rollout.input.word === "Needle") &&
        (!key || key in rollout),
    ).sort((a, b) => (key ? a[key] - b[key] : 0));
    if (!["oldest", "lowest-reward"].includes(query.sort)) expected.reverse();
    expect((await everyPage(inspector, query)).ids).toEqual(expected.map(({ id }) => id));
  });
  await fc.assert(property, { seed: 1, numRuns: 120 });
});

test("a search that finds nothing soon hands back a cursor, and goes on from there", async () => {
  const inspector = await inspectorOf([{ id: "found", input: "100%" }, ...ROLLOUTS]);
  let now = 0;
  const clock = vi.spyOn(performance, "now").mockImplementation(() => (now += 0.1));
  onTestFinished(() => clock.mockRestore());
  const { ids, pages } = await everyPage(inspector, { search: "%" });
  expect(ids).toEqual(["found"]);
  expect(pages.length).toBeGreaterThan(3);
});

test("an id is found by a unique start, and a whole id wins over a longer one", async () => {
  const inspector = await inspectorOf(["ab", "abc", "abd", "xyz"].map((id) => ({ id })));
  expect((await inspector.detail("x")).id).toBe("xyz");
  expect((await inspector.detail("ab")).id).toBe("ab");
  await expect(inspector.detail("a")).rejects.toThrow("several ids, such as ab, abc, abd");
  await expect(inspector.detail("q")).rejects.toThrow('No rollout\'s id starts with "q"');
});

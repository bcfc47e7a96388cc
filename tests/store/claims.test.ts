import fc from "fast-check";
import { expect, test } from "vitest";
import { RawJson } from "../../src/json/raw-json.js";
import { bareReport, interruptedReport } from "../support/reports.js";
import { scratchFolder } from "../support/scratch.js";
import { openStore } from "../support/store.js";

const lease = { controller: "c", lease_ms: 1000, on_expiry: "lose" };
const succeeded = bareReport("succeeded", null);
const input = new RawJson("{}");

/** Runs `steps` inside one write, on a store with a queued rollout "a" and a clock that the test moves. */
function withQueued(steps) {
  const clock = { ms: 1e6, now: () => clock.ms };
  const store = openStore(scratchFolder(), clock);
  return store.write(() => {
    store.rollouts.create([{ rollout_id: "a", input }]);
    steps(store, clock);
  });
}

test("one token wins a claim, may repeat it, and alone may finish", () =>
  withQueued(({ claims, rollouts }) => {
    expect(["x", "y", "x"].map((token) => claims.claim("a", token))).toEqual(["claimed", "taken", "claimed"]);
    expect(claims.finish("a", "y", succeeded)).toBe("taken");
    expect(claims.finish("a", "x", succeeded)).toBe("accepted");
    expect(claims.finish("a", "x", bareReport("failed", "late"))).toBe("finished");
    expect(rollouts.get("a").status).toMatchObject({ state: "succeeded", error_message: null, version: 3 });
    expect([claims.claim("a", "x"), claims.claim("b", "x")]).toEqual(["finished", "gone"]);
  }));

test("a lease that is not renewed loses the rollout, and a late report only confirms the cleanup", () =>
  withQueued(({ claims, endings }, clock) => {
    claims.claim("a", "x", lease);
    clock.ms += 900;
    claims.renew([{ rollout_id: "a", token: "x" }]);
    clock.ms += 900;
    claims.renew([{ rollout_id: "a", token: "stranger" }]);
    expect(claims.expire()).toEqual([]);
    clock.ms += 200;
    expect(claims.expire()).toMatchObject([{ head: { id: "a" } }]);
    expect(claims.revoked([{ rollout_id: "a", token: "x" }])).toEqual([
      { rollout_id: "a", reason: "finished" },
    ]);
    expect(endings.reportOf("a").outcome).toMatchObject({ cause: "lost", clean: false });
    claims.finish("a", "x", {
      ...interruptedReport("other", "cancelled", true),
      reward: 1,
      stderr_tail: "bye",
    });
    expect(endings.reportOf("a")).toMatchObject({
      error: expect.stringContaining("lease ran out"),
      reward: null,
      stderr_tail: "bye",
      outcome: { cause: "lost", clean: true },
    });
  }));

test("an expired hand-over lease lets one like controller adopt the rollout", () =>
  withQueued(({ claims }, clock) => {
    const handOver = { ...lease, on_expiry: "hand-over" };
    claims.claim("a", "x", handOver);
    expect(claims.claim("a", "y", handOver)).toBe("taken");
    clock.ms += 2000;
    expect(claims.expire()).toEqual([]);
    expect(claims.orphans(9)).toMatchObject([{ id: "a" }]);
    expect(claims.claim("a", "local", lease)).toBe("taken");
    expect(["y", "z"].map((token) => claims.claim("a", token, handOver))).toEqual(["claimed", "taken"]);
    expect(claims.revoked([{ rollout_id: "a", token: "x" }])[0].reason).toBe("taken");
  }));

test("cancelling ends a queued rollout at once, and a claimed one through its controller", () =>
  withQueued(({ claims, rollouts, endings }) => {
    expect([rollouts.cancel("a"), rollouts.cancel("a"), rollouts.cancel("b")]).toEqual([
      "cancelled",
      "finished",
      "gone",
    ]);
    expect(endings.reportOf("a").outcome).toMatchObject({ cause: "cancelled", clean: true });
    rollouts.create([{ rollout_id: "b", input }]);
    claims.claim("b", "x");
    expect(rollouts.cancel("b")).toBe("requested");
    expect(claims.revoked([{ rollout_id: "b", token: "x" }])[0].reason).toBe("cancelled");
  }));

test("a reward from the controller reaches the trainer as an event", () =>
  withQueued(({ claims, events }) => {
    claims.claim("a", "x");
    claims.finish("a", "x", { ...succeeded, reward: 0.5 });
    expect([...events.of("a")].map(({ data }) => data.value())).toEqual([
      { value: 0.5, source: "controller" },
    ]);
  }));

test("the tallies equal a recount after any history", async () => {
  const actions = [
    ({ rollouts }, id) => rollouts.create([{ rollout_id: id, input }]),
    ({ claims }, id) => claims.claim(id, "x"),
    ({ claims }, id) => claims.finish(id, "x", { ...succeeded, reward: 2 }),
    ({ claims }, id) => claims.finish(id, "x", interruptedReport("slow", "timeout", false)),
    ({ events }, id) => events.append(id, "0", "reward", new RawJson('{"value":0.25}')),
    ({ rollouts }, id) => rollouts.cancel(id),
    ({ rollouts }, id) => rollouts.head(id)?.state === "running" && rollouts.delete(id),
  ];
  const steps = fc.sample(fc.tuple(fc.constantFrom(...actions), fc.nat(200)), { seed: 1, numRuns: 3000 });
  await withQueued((store) => {
    for (const [act, id] of steps) act(store, String(id));
    const rows = (sql) => store.database.all(sql);
    expect(
      rows("SELECT state, cause, count, rewards, reward_sum FROM tallies WHERE count ORDER BY 1, 2"),
    ).toEqual(
      rows(`SELECT state, cause, count(*) AS count, count(reward) AS rewards, total(reward) AS reward_sum
            FROM rollouts GROUP BY 1, 2`),
    );
    expect(
      rows("SELECT succeeded + failed AS count, score_sum FROM timeline WHERE width_seconds = 60"),
    ).toEqual(rows("SELECT count(*) AS count, total(score) AS score_sum FROM rollouts WHERE finished_at"));
  });
});

test("new ids are UUIDs that begin alike only by the thousand, and their short forms nearly always differ", () =>
  withQueued(({ rollouts }) => {
    const ids = rollouts.create(Array(10_000).fill({ input })).map(({ rollout_id }) => rollout_id);
    const distinct = (digits) => new Set(ids.map((id) => id.slice(0, digits))).size;
    expect(ids.filter((id) => !/^[\da-f]{12}4[\da-f]{19}$/.test(id))).toEqual([]);
    expect(distinct(32)).toBe(10_000);
    expect(distinct(8)).toBeGreaterThan(9980);
    expect(distinct(2)).toSatisfy((count) => count > 1 && count <= 11);
  }));

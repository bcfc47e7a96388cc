import { expect, test } from "vitest";
import { unobserved } from "../../src/scoring/evidence.js";
import { Logs } from "../../src/store/logs.js";
import { openStore } from "../support/store.js";
import { rig } from "./rig.js";

const isCollected = ({ work }) => {
  globalThis.gc();
  return work.deref() === undefined;
};

test("a reported rollout's objects are collectable, while its history stays", async () => {
  const { enqueue, startController, launches, stateOf } = rig();
  await enqueue("a", "echo done");
  const { entries, history } = startController();
  await expect.poll(() => stateOf("a")).toBe("succeeded");
  await expect.poll(() => isCollected(launches[0])).toBe(true);
  await expect.poll(entries).toEqual([]);
  expect(history()).toEqual(["a"]);
});

test("a failed report keeps the full record and the slot", async () => {
  const { enqueue, startController, faults, sent, stateOf } = rig();
  faults.reportsToFail = Number.POSITIVE_INFINITY;
  await enqueue("a", "echo done");
  await enqueue("b", "true");
  const { entries } = startController({ slots: 1 });
  await expect.poll(() => sent.length).toBeGreaterThan(1);
  expect(entries().map(({ report }) => JSON.parse(report))).toMatchObject([{ stdout_tail: "done\n" }]);
  expect(stateOf("b")).toBe("queuing");
});

test("unconfirmed cleanup is reported, and keeps the record and the slot until a retry works", async () => {
  const { enqueue, startController, launches, stateOf } = rig();
  const stubborn = { stops: 0, dies: false };
  const launch = () => ({
    decided: Promise.resolve("timeout"),
    finished: Promise.resolve({
      ...unobserved("cancelled", "", "timeout", false),
      infrastructure_fault: null,
      is_clean: false,
    }),
    async stop() {
      stubborn.stops++;
      if (!stubborn.dies) throw new Error("it will not die");
    },
  });
  await enqueue("a", "");
  await enqueue("b", "");
  const { entries } = startController({ slots: 1, runner: { launch } });
  await expect.poll(() => stubborn.stops).toBeGreaterThan(2);
  expect([stateOf("a"), stateOf("b"), entries().length]).toEqual(["failed", "queuing", 1]);
  expect(isCollected(launches[0])).toBe(false);
  stubborn.dies = true;
  await expect.poll(() => stateOf("b")).toBe("failed");
});

test("a stale offer never launches a running or finished rollout again, even after a restart", async () => {
  const { enqueue, startController, faults, launches, stateOf, reportOf } = rig();
  await enqueue("done", "true");
  await enqueue("busy", "sleep 99");
  const first = startController();
  await expect.poll(() => stateOf("done")).toBe("succeeded");
  const offerAgain = async ({ entries }, held) => {
    faults.staleOffers.push("done", "busy", "done", "busy");
    await expect.poll(() => faults.staleOffers.length + entries().length).toBe(held);
  };
  await offerAgain(first, 1);
  first.crash();
  await offerAgain(startController(), 0);
  expect(launches.map(({ id }) => id)).toEqual(["done", "busy"]);
  expect(reportOf("done").state).toBe("succeeded");
  expect(reportOf("busy")).toMatchObject({
    error: "whatever was watching the agent died",
    outcome: { cause: "lost" },
  });
});

test("an id that was deleted and created again is failed with that reason, even after a restart", async () => {
  const { enqueue, startController, server, launches, stateOf, reportOf } = rig();
  await enqueue("a", "true");
  const first = startController();
  await expect.poll(() => stateOf("a") === "succeeded" && first.entries().length === 0).toBe(true);
  first.crash();
  await server.write(() => server.rollouts.delete("a"));
  await enqueue("a", "true");
  startController();
  await expect.poll(() => reportOf("a")?.error).toMatch(/deleted and created again/);
  expect(launches).toHaveLength(1);
});

test("a claim whose reply was lost is launched once, by the next controller if need be", async () => {
  const { enqueue, startController, faults, launches, stateOf } = rig();
  faults.claimRepliesToLose = Number.POSITIVE_INFINITY;
  await enqueue("a", "true");
  const first = startController();
  await expect.poll(() => stateOf("a")).toBe("running");
  first.crash();
  faults.claimRepliesToLose = 1;
  startController();
  await expect.poll(() => stateOf("a")).toBe("succeeded");
  expect(launches).toHaveLength(1);
});

test("a controller leaves alone the rollouts of a live one that shares its state folder", async () => {
  const { enqueue, startController, launches, stateOf } = rig();
  await enqueue("a", "sleep 99");
  startController({ slots: 1 });
  await expect.poll(() => launches.length).toBe(1);
  await enqueue("b", "true");
  startController();
  await expect.poll(() => stateOf("b")).toBe("succeeded");
  expect(stateOf("a")).toBe("running");
});

test("a silent rollout does not show the logs of an earlier one with its id", async () => {
  const { enqueue, startController, stateOf, stateFolder } = rig();
  const store = openStore(stateFolder);
  const logs = new Logs(store);
  logs.receive("again", "stdout", 0, Buffer.from("from another gateway"));
  await logs.keep("again", logs.sizesOf("again"), false);
  await enqueue("again", "true");
  startController();
  await expect.poll(() => stateOf("again")).toBe("succeeded");
  expect(logs.sizesOf("again")).toEqual([]);
});

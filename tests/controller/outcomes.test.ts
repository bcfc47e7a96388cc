import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { shutDownController } from "../../src/controller/shut-down.js";
import { scratchFolder } from "../support/scratch.js";
import { rig } from "./rig.js";

const TIMED_OUT = { state: "failed", error: "the agent timed out", fault: "agent" };
const limits = { timeoutMs: 300, graceMs: 300 };

describe.each([
  ["exits 0", "trap 'exit 0' TERM; sleep 99 & wait", { exit_code: 0, signal: null }],
  ["needs SIGKILL", "trap '' TERM; sleep 99", { exit_code: null, signal: "SIGKILL" }],
])("a timeout stays a timeout when the agent %s", (_, script, exit) => {
  const expected = { ...TIMED_OUT, outcome: { cause: "timeout", clean: true, ...exit } };

  test.each([0, 1, 2])("through %i failed reports", async (failures) => {
    const { enqueue, startController, faults, sent, reportOf } = rig();
    faults.reportsToFail = failures;
    await enqueue("a", script);
    startController({ limits });
    await expect.poll(() => reportOf("a")).toMatchObject(expected);
    expect(sent).toEqual(Array(failures + 1).fill(sent[0]));
    expect(sent[0].outcome).toEqual(reportOf("a").outcome);
  });

  test("through a shutdown while its report is failing, and a restart", async () => {
    const { enqueue, startController, faults, sent, reportOf } = rig();
    faults.reportsToFail = Number.POSITIVE_INFINITY;
    await enqueue("a", script);
    const first = startController({ limits });
    await expect.poll(() => sent.length).toBeGreaterThan(0);
    await first.controller.stop({ cause: "shutdown" });
    first.crash();
    faults.reportsToFail = 0;
    startController();
    await expect.poll(() => reportOf("a")).toMatchObject(expected);
  });
});

describe("a timeout whose grace period is still running", () => {
  async function timedOut() {
    const kit = rig();
    await kit.enqueue("a", "trap '' TERM; sleep 99");
    const first = kit.startController({ limits: { timeoutMs: 300, graceMs: 50_000 } });
    await expect.poll(() => first.entries()[0]?.cause).toBe("timeout");
    return { ...kit, first };
  }

  test("stays a timeout through shutdown", async () => {
    const { first, reportOf } = await timedOut();
    await shutDownController(first.controller, AbortSignal.abort());
    expect(reportOf("a")).toMatchObject({ ...TIMED_OUT, outcome: { cause: "timeout", signal: "SIGKILL" } });
  });

  test("stays a timeout through a crash", async () => {
    const { first, startController, reportOf } = await timedOut();
    first.crash();
    startController();
    await expect
      .poll(() => reportOf("a"))
      .toMatchObject({ ...TIMED_OUT, outcome: { cause: "timeout", signal: null } });
  });
});

test("an agent's own SIGKILL stays a plain signal exit", async () => {
  const { enqueue, startController, reportOf } = rig();
  await enqueue("a", "kill -KILL $$");
  startController({ limits: { timeoutMs: 30_000 } });
  await expect
    .poll(() => reportOf("a"))
    .toMatchObject({
      error: "the agent was killed by SIGKILL",
      fault: "agent",
      outcome: { cause: "signal", signal: "SIGKILL", exit_code: null },
    });
});

test("shutdown keeps the true cause of what had ended, stops the rest, and leaves the queue alone", async () => {
  const { enqueue, startController, reportOf, stateOf } = rig();
  const started = join(scratchFolder(), "started");
  // The root has exited, but its child outlasts SIGTERM, so the rollout is still in hand.
  await enqueue("ended", "trap '' TERM; sleep 99 & exit 0");
  await enqueue("running", `touch ${started}; sleep 99`);
  await enqueue("queued", "true");
  const { controller, entries } = startController({ slots: 2, limits: { graceMs: 50_000 } });
  await expect.poll(() => existsSync(started) && entries().some(({ cause }) => cause === "exit")).toBe(true);
  await shutDownController(controller, AbortSignal.abort());
  expect(reportOf("ended")).toMatchObject({ state: "succeeded", outcome: { cause: "exit", leftovers: 1 } });
  expect(reportOf("running")).toMatchObject({
    error: "interrupted",
    fault: "infrastructure",
    outcome: { cause: "shutdown" },
  });
  expect(stateOf("queued")).toBe("queuing");
  expect(entries()).toEqual([]);
});

test("a cancelled rollout is stopped, and has no reward", async () => {
  const { enqueue, startController, reportOf, launches, server } = rig();
  await enqueue("a", 'echo 1 > "$REINS_REWARD_FILE"; sleep 99');
  startController();
  await expect.poll(() => launches.length).toBe(1);
  await server.write(() => server.rollouts.cancel("a"));
  await expect
    .poll(() => reportOf("a"))
    .toMatchObject({ fault: "infrastructure", reward: null, outcome: { cause: "cancelled", clean: true } });
});

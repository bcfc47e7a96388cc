import { expect, test, vi } from "vitest";
import { HISTORY_MS, History, SAMPLES_MAX } from "../../src/sessions/history.js";
import { agent, altered, inAgent, startHost } from "../support/acp.js";
import { manualClock } from "../support/manual-clock.js";
import { newMark, survivors } from "../support/survivors.js";

const treeOf = (processes) => ({
  inspect: async () => ({ memoryBytes: 10, cpuMs: 1, processes, truncated: false }),
});
const at = (ms) => () => ({ at: ms, state: "idle" });

test("a sample covers the agent and its terminals, with no arguments, and reading it probes nothing", async () => {
  const [clock, probed] = [manualClock(), vi.fn()];
  const wrap = (tree) => altered(tree, { inspect: () => probed() ?? tree.inspect() });
  const mark = newMark();
  const session = await startHost({ clock, wrap }).open({ command: agent(mark) });
  await inAgent(
    session,
    ({ call }, seconds) => call("terminal/create", { command: "sleep", args: [seconds] }),
    mark,
  );
  await clock.advance(5000);
  await expect.poll(() => session.history()).toHaveLength(1);
  const [sample] = session.history();
  expect(sample).toMatchObject({ at: 5000, state: "idle", truncated: false, unavailable: false });
  expect(sample.processes.map(({ pid }) => pid).sort()).toEqual(survivors(mark).sort());
  expect(sample.processes[0].startTime).toBeGreaterThan(0);
  expect(JSON.stringify(sample)).not.toContain(mark);
  expect(probed).toHaveBeenCalledTimes(2);
});

test("it keeps at most 120 samples, 10 minutes and 256 processes a sample", async () => {
  const history = new History();
  for (let ms = 0; ms < 200; ms++) await history.record([treeOf([])], at(ms));
  expect(history.read(200)).toHaveLength(SAMPLES_MAX);
  expect(history.read(HISTORY_MS + 198).map((sample) => sample.at)).toEqual([198, 199]);
  const crowd = treeOf(Array(200).fill({}));
  const { processes, truncated, memoryBytes } = await history.record([crowd, crowd], at(200));
  expect([processes.length, truncated, memoryBytes]).toEqual([256, true, 20]);
});

test("a descendant is busy by the processor time that it has used, even under a pid that was another's", async () => {
  const history = new History();
  const verdicts = [];
  for (const [ms, startTime, cpuMs] of [
    [0, 1, 9000],
    [5000, 1, 9010],
    [10_000, 2, 4000],
  ]) {
    await history.record(
      [
        treeOf([
          { pid: 1, startTime: 0, cpuMs: ms },
          { pid: 2, startTime, cpuMs },
        ]),
      ],
      at(ms),
    );
    verdicts.push(history.areDescendantsBusy(1));
  }
  expect(verdicts).toEqual([undefined, false, true]);
});

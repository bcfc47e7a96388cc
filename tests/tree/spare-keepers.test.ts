import { existsSync, statSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { parentOf } from "../support/keepers.js";
import { scratchFolder } from "../support/scratch.js";
import { newMark, survivors } from "../support/survivors.js";
import { shell } from "../support/trees.js";

/** Runs a script to its end, and says which keeper it had. */
async function kept(script, options) {
  const tree = await shell(`echo $PPID; ${script}`, options);
  const [output, outcome] = await Promise.all([text(tree.stdout), tree.done]);
  return { tree, keeper: Number.parseInt(output, 10), outcome };
}

/** Stops the clock, so that a spare waits for the next tree however slow this machine is. */
function holdSpares() {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  onTestFinished(() => void vi.runAllTimers().useRealTimers());
}

test("a keeper that no tree takes up ends by itself", async () => {
  const { keeper } = await kept("true");
  await expect.poll(() => existsSync(`/proc/${keeper}`)).toBe(false);
});

test("a tree inherits nothing from the one that its keeper had before", async () => {
  holdSpares();
  const mark = newMark();
  const greedy = `setsid sleep ${mark} & ${process.execPath} -e 'Buffer.alloc(2e8, 1)'; kill -9 $$`;
  const first = await kept(greedy);
  expect(first.outcome).toMatchObject({ cause: "signal", leftovers: 1, clean: true });
  expect(survivors(mark)).toEqual([]);

  const file = join(scratchFolder(), "made");
  const mask = process.umask(0o077);
  onTestFinished(() => void process.umask(mask));
  const second = await kept(`: >${file}; exit 3`);
  expect(second.keeper).toBe(first.keeper);
  expect(second.outcome).toMatchObject({ cause: "exit", exitCode: 3, signal: null, leftovers: 0 });
  expect(second.outcome.peakMemoryBytes).toBeLessThan(first.outcome.peakMemoryBytes / 2);
  expect(second.outcome.cpuMs).toBeLessThan(first.outcome.cpuMs);
  expect(statSync(file).mode & 0o777).toBe(0o600);
});

test("stopping a tree that has ended does not reach its keeper's next", async () => {
  holdSpares();
  const first = await kept("true");
  const next = await shell("read line; echo $PPID");
  await first.tree.stop({ force: true });
  next.stdin.end("\n");
  expect([Number(await text(next.stdout)), (await next.done).cause]).toEqual([first.keeper, "exit"]);
});

test("a spare keeper that was killed is passed over", async () => {
  holdSpares();
  const [spare, witness] = [await shell("read line"), await shell("sleep 200")];
  const keeper = parentOf(spare.pid);
  spare.stdin.end();
  await spare.done;
  process.kill(keeper, "SIGKILL");
  while (existsSync(`/proc/${keeper}`)) await sleep(10);
  // The server speaks for each dead keeper in turn, so by this one's news the spare's has come.
  process.kill(parentOf(witness.pid), "SIGKILL");
  await witness.done;
  await sleep(1);
  expect((await kept("true")).outcome).toMatchObject({ cause: "exit", clean: true });
});

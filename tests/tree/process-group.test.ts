import { readFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { startReins } from "../support/cli.js";
import { parentOf, useKeeper } from "../support/keepers.js";
import { newMark, survivors } from "../support/survivors.js";
import { shell } from "../support/trees.js";

useKeeper("group-on-linux");

test.for(["owner", "owner's whole group"])("the group ends when its %s gets SIGKILL", async (victim) => {
  const mark = newMark();
  const script = `(trap '' TERM; sleep ${mark} &); sleep 200`;
  const { child } = startReins(["exec", "--", "sh", "-c", script], { detached: true });
  await expect.poll(() => survivors(mark)).toHaveLength(1);
  process.kill(victim === "owner" ? child.pid : -child.pid, "SIGKILL");
  await expect.poll(() => survivors(mark)).toEqual([]);
});

test("a process that leaves the group escapes, and the outcome names the weaker ownership", async () => {
  const mark = newMark();
  const tree = await shell(`setsid sh -c 'exec sleep ${mark}' & read line`);
  await expect.poll(() => survivors(mark)).toHaveLength(1);
  const [escapee] = survivors(mark);
  onTestFinished(() => void process.kill(escapee, "SIGKILL"));
  expect(await tree.stop()).toMatchObject({ clean: true, ownership: "process-group" });
  expect(survivors(mark)).toEqual([escapee]);
});

test("the root stays unreaped while the group lives, so the group's id cannot be reused", async () => {
  const tree = await shell("sleep 200 &", { keepDescendants: true });
  await tree.exited;
  expect(readFileSync(`/proc/${tree.pid}/status`, "utf8")).toContain("(zombie)");
});

test("a killed keeper is not called clean", async () => {
  const tree = await shell("read line");
  process.kill(parentOf(tree.pid), "SIGKILL");
  expect(await tree.done).toMatchObject({ cause: "lost", clean: false });
});

test("a stopped keeper is woken once it is late, and ends the group", async () => {
  const mark = newMark();
  const tree = await shell(`exec sleep ${mark}`);
  process.kill(parentOf(tree.pid), "SIGSTOP");
  expect(await tree.stop({ force: true })).toMatchObject({ cause: "cancelled", clean: true });
  expect(survivors(mark)).toEqual([]);
});

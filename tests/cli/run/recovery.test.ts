import { expect, onTestFinished, test } from "vitest";
import { reins } from "../../support/cli.js";
import { parentOf } from "../../support/keepers.js";
import { numbered, project, sh } from "../../support/run.js";
import { newMark, survivors } from "../../support/survivors.js";

/** Kills a run whose agent has left a daemon, resumes it, and says how many cleanups are unconfirmed. */
async function crashAndResume(alsoKill) {
  const [{ folder, start, run, read, write }, mark] = [project(numbered(1)), newMark()];
  const agent = sh(`[ -e again ] && exit; setsid sleep ${mark} & echo $$ >root; wait`);
  const { child, result } = start(agent);
  await expect.poll(() => [survivors(mark).length, read("root") !== ""]).toEqual([1, true]);
  onTestFinished(() => {
    for (const daemon of survivors(mark)) process.kill(daemon, "SIGKILL");
  });
  child.kill("SIGSTOP");
  for (const pid of alsoKill(parentOf(Number(read("root"))))) process.kill(pid, "SIGKILL");
  child.kill("SIGKILL");
  await result;
  write("again", "");
  expect((await run(["--resume", ...agent])).rows).toMatchObject([{ tries: 2, state: "succeeded" }]);
  const { unconfirmed } = JSON.parse((await reins(["ps", "--json"], { cwd: folder })).stdout);
  return { unconfirmed: unconfirmed.count, survivors: survivors(mark).length };
}

test("after a crash, the keeper's cleanup is confirmed to the next process", async () => {
  expect(await crashAndResume(() => [])).toEqual({ unconfirmed: 0, survivors: 0 });
});

test("after a crash that took the keeper and its server too, it is not", async () => {
  expect(await crashAndResume((keeper) => [parentOf(keeper), keeper])).toEqual({
    unconfirmed: 1,
    survivors: 1,
  });
});

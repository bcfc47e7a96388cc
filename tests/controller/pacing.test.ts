import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { paced } from "../../src/controller/pacing.js";
import { deferred } from "../../src/scope/deferred.js";

test("more rollouts start while the gateway keeps up, and none while it is behind", async () => {
  const [watch, works, said, stop] = [{ delayMs: 0, delayedMs: 0 }, [], [], new AbortController()];
  const launch = () => ({ finished: works[works.push(deferred()) - 1].promise });
  const runner = paced({ launch }, watch, (message) => said.push(message));
  onTestFinished(() => stop.abort());
  void (async () => {
    while (!stop.signal.aborted && works.length < 1000)
      for (let room = await runner.room(stop.signal); room > 0; room--) runner.launch();
  })();
  await expect.poll(() => works.length).toBeGreaterThan(60);

  watch.delayMs = 2000;
  await expect.poll(() => said).toEqual([expect.stringContaining("will start fewer")]);
  const started = works.length;
  for (const work of works.slice(0, 5)) work.resolve();
  await sleep(600);
  expect(works).toHaveLength(started);

  watch.delayMs = 0;
  await expect.poll(() => works.length).toBeGreaterThan(started);
});

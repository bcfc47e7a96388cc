import { expect, test } from "vitest";
import { paceOf } from "../../src/results/pace.js";
import { openStore } from "../support/store.js";
import { fill } from "./filled.js";

/** Two rollouts a second for ten seconds, from each of these many seconds ago. */
async function paceAfter(...starts) {
  let nowMs = 0;
  const store = openStore(undefined, { now: () => nowMs });
  for (const secondsAgo of starts) {
    for (let n = 0; n < 20; n++) {
      nowMs = Date.now() - 1000 * secondsAgo + 500 * n;
      await fill(store, [{ id: `${secondsAgo} ${n}`, state: "succeeded" }]);
    }
  }
  return paceOf(store, { id: 0, created_at: Date.now() / 1000 - starts[0] }, 100, 200);
}

test("a pause that is over does not lengthen the time left", async () => {
  expect((await paceAfter(3600, 10)).seconds_left).toSatisfy((seconds) => seconds > 90 && seconds < 125);
});

test("during a pause, no time left is given", async () => {
  expect((await paceAfter(40)).seconds_left).toBeNull();
});

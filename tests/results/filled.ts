import { RawJson } from "../../src/json/raw-json.js";
import { Inspector } from "../../src/results/inspector.js";
import { outcomeToJson, unmeasuredOutcome } from "../../src/tree/outcome.js";
import { bareReport } from "../support/reports.js";
import { openStore } from "../support/store.js";

/** Queues rollouts for the gateway. One with a `state` is claimed, and ended that way if it is an ending. */
export function fill(store, rollouts) {
  return store.write(() => {
    for (const {
      id,
      input = {},
      state = "queuing",
      cause = "exit",
      clean = true,
      durationMs = null,
      ...report
    } of rollouts) {
      store.rollouts.create([{ rollout_id: id, input: RawJson.of(input) }]);
      if (state !== "queuing") store.claims.claim(id, "token");
      if (state === "queuing" || state === "running") continue;
      const outcome = outcomeToJson({ ...unmeasuredOutcome(cause, clean), durationMs });
      store.claims.finish(id, "token", bareReport(state, null, { outcome, ...report }));
    }
  });
}

export async function inspectorOf(rollouts, clock) {
  const store = openStore(undefined, clock);
  await fill(store, rollouts);
  return new Inspector(store);
}

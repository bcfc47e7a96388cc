import { expect, test, vi } from "vitest";
import { simulate } from "./simulate.js";

// The SDK then yields by setImmediate, whose order is fixed, instead of through a message port.
vi.stubGlobal("MessageChannel", undefined);

/** `REINS_SEEDS=100000` runs that many, and `REINS_SEED=41` starts from that one. */
const FIRST = Number(process.env.REINS_SEED ?? 0);
const COUNT = Number(process.env.REINS_SEEDS ?? (process.env.REINS_SEED ? 1 : 500));

test("the session host keeps its promises under every seed's faults", { timeout: 0 }, async () => {
  for (let seed = FIRST; seed < FIRST + COUNT; seed++) {
    const { violations, trace } = await simulate(seed);
    if (violations.length > 0) expect.fail(`REINS_SEED=${seed} broke: ${violations[0]}\n${trace.join("\n")}`);
  }
});

test("a seed replays exactly", async () => {
  for (let seed = 0; seed < 20; seed++)
    expect((await simulate(seed)).trace).toEqual((await simulate(seed)).trace);
});

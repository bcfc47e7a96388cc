import { expect, test, vi } from "vitest";
import { violationsIn } from "./checkers.js";
import { simulate } from "./simulate.js";

// Real: the controller, both HTTP queues and their clients, the local runner with its scripts and scoring, Scope
// and shutdown. Simulated: time, the network, the server, the ledger's disk, the keeper, and a rollout's files and sandbox.
vi.mock("../../../src/scope/clock.js", async () => ({ systemClock: (await import("./world.js")).clock }));
vi.mock("../../../src/tree/spawn.js", () => import("./keeper.js"));
vi.mock("../../../src/store/capped-log.js", () => ({
  CappedLog: class {
    path = "";
    take() {}
    async close() {}
  },
}));
vi.mock("../../../src/sandboxes/host/workspace.js", () => import("./workspaces.js"));
vi.mock("../../../src/sandboxes/isolated-workspace.js", () => import("./workspaces.js"));

const FAILURES_SHOWN_MAX = 20;

/** `REINS_SEEDS=100000` tries that many, and `REINS_SEED=7` replays one and prints its trace. */
const { REINS_SEED, REINS_SEEDS = 1000 } = process.env;
const seeds = REINS_SEED
  ? [Number(REINS_SEED)]
  : Array.from({ length: Number(REINS_SEEDS) }, (_, n) => n + 1);

test("controllers keep the five promises under faults, and settle once they stop", {
  timeout: 0,
}, async () => {
  // Stacks would take most of the time.
  Error.stackTraceLimit = 0;
  const failures = [];
  for (const seed of seeds) {
    const trace = await simulate(seed);
    if (REINS_SEED) console.log(trace.map((event) => JSON.stringify(event)).join("\n"));
    const [violation] = violationsIn(trace);
    if (violation && failures.push(`REINS_SEED=${seed} ${violation}`) === FAILURES_SHOWN_MAX) break;
  }
  expect(failures).toEqual([]);
});

test("a seed replays exactly, and a few seeds meet every kind of event and ending", async () => {
  const kinds = new Set();
  for (let seed = 1; seed <= 150; seed++) {
    const trace = await simulate(seed);
    expect(JSON.stringify(await simulate(seed))).toBe(JSON.stringify(trace));
    for (const { type, report } of trace)
      kinds.add(type).add(report?.outcome?.cause).add(report?.error?.split("; ").at(-1));
  }
  const events = [
    "gone",
    "halted",
    "shut-down",
    "expired",
    "revoked",
    "cause-saved",
    "sandbox-closed",
    "run-stopped",
    "repeated",
  ];
  const causes = ["exit", "signal", "timeout", "cancelled", "shutdown", "lost", "spawn-failed"];
  const errors = ["cleanup not confirmed", "give each rollout a new id"];
  expect([...kinds]).toEqual(expect.arrayContaining([...events, ...causes, ...errors]));
});

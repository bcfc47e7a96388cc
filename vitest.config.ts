import { defineConfig } from "vitest/config";

/** What `npm test` runs: each layer by itself, and a few whole commands. */
const QUICK = [
  "tests/{acp,client,compatibility,controller,gateway,json,proxy,results,rollout,scope,simulation,store,tasks,trajectory}/**/*.test.ts",
  "tests/tree/{escapes,outcome,output,spare-keepers,start}.test.ts",
  "tests/{cli/exec,cli/run/scoring,runs/program}.test.ts",
];

export default defineConfig(({ mode }) => ({
  test: {
    include: mode === "quick" ? QUICK : ["tests/**/*.test.ts"],
    exclude: mode === "slow" ? QUICK : [],
    // Real clusters, browsers and agents share two cores there. Elsewhere, a race shows at once.
    retry: process.env.CI ? 1 : 0,
    // Generous, because tests wait for conditions: only a failing test ever reaches it.
    testTimeout: 60_000,
    hookTimeout: 60_000,
    expect: { poll: { timeout: 20_000, interval: 20 } },
    execArgv: ["--expose-gc"],
    // podman is tried only where it has storage of its own, and Docker never.
    env: { REINS_ENGINES: process.env.CONTAINERS_STORAGE_CONF ? "bubblewrap,podman" : "bubblewrap" },
    maxWorkers: 2,
  },
}));

import { defineConfig } from "vitest/config";

/** What `npm test` runs: each layer by itself, and a few whole commands. */
const QUICK = [
  "tests/{client,compatibility,controller,gateway,json,matching,proxy,recipe,results,scope,scoring,sessions,simulation,store,tasks,trajectory}/**/*.test.ts",
  "tests/agent-lightning/*.test.ts",
  "tests/tree/{escapes,outcome,output,spare-keepers,start}.test.ts",
  "tests/{cli/exec,cli/run/scoring,harbor/plain,runs/program}.test.ts",
];

/** A browser, a cluster or a real agent shares two cores with the test. Elsewhere, a race must show at once. */
const TRIED_AGAIN = [
  "tests/{web,kubernetes,remote}/**/*.test.ts",
  "tests/{agents/real-agents,agents/profiles,training/agents}.test.ts",
];

const SETTINGS = {
  // Generous, because tests wait for conditions: only a failing test ever reaches it.
  testTimeout: 60_000,
  hookTimeout: 60_000,
  expect: { poll: { timeout: 20_000, interval: 20 } },
  execArgv: ["--expose-gc"],
  // podman is tried only where it has storage of its own, and Docker never.
  env: { REINS_ENGINES: process.env.CONTAINERS_STORAGE_CONF ? "bubblewrap,podman" : "bubblewrap" },
};

export default defineConfig(({ mode }) => {
  const quick = { name: "quick", include: QUICK };
  const slow = [
    { name: "slow", include: ["tests/**/*.test.ts"], exclude: [...QUICK, ...TRIED_AGAIN] },
    { name: "peers", include: TRIED_AGAIN, retry: process.env.CI ? 1 : 0 },
  ];
  const suites = [...(mode === "slow" ? [] : [quick]), ...(mode === "quick" ? [] : slow)];
  return { test: { maxWorkers: 2, projects: suites.map((suite) => ({ test: { ...SETTINGS, ...suite } })) } };
});

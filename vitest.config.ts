import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["tests/**/*.test.ts"],
    // Generous, because tests wait for conditions: only a failing test ever reaches it.
    testTimeout: 60_000,
    hookTimeout: 60_000,
    expect: { poll: { timeout: 20_000, interval: 20 } },
    execArgv: ["--expose-gc"],
    // podman is tried only where it has storage of its own, and Docker never.
    env: { REINS_ENGINES: process.env.CONTAINERS_STORAGE_CONF ? "bubblewrap,podman" : "bubblewrap" },
    maxWorkers: 2,
  },
});

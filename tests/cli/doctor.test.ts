import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { spawn } from "../../src/index.js";
import { reins } from "../support/cli.js";
import { useKeeper } from "../support/keepers.js";
import { scratchFolder } from "../support/scratch.js";

async function doctor(env) {
  const { status, stdout } = await reins(["doctor", "--json"], { env });
  const { ownership, checks } = JSON.parse(stdout);
  return {
    status,
    ownership,
    ...Object.fromEntries(checks.map((check) => [`${check.name} is`, check.status])),
  };
}

test("doctor proves the ownership and the limits", async () => {
  expect(await doctor()).toMatchObject({
    status: 0,
    ownership: "subreaper",
    "escape is": "ok",
    "memory limit is": "ok",
    "process limit is": "ok",
    "store is": "ok",
  });
});

describe("with the process-group keeper", () => {
  useKeeper("group-on-linux");

  test("doctor sees the grandchild escape", async () => {
    expect(await doctor()).toMatchObject({ status: 0, ownership: "process-group", "escape is": "limited" });
  });
});

describe("without a keeper", () => {
  const env = { REINS_KEEPER: "/nowhere" };

  test("doctor gives the remedy", async () => {
    const { status, stdout } = await reins(["doctor"], { env });
    expect(status).toBe(1);
    expect(stdout).toMatch(/problem +keeper .*is missing.*Point REINS_KEEPER/);
  });

  test("run stops before it stores anything", async () => {
    const state = join(scratchFolder(), "state");
    const result = await reins(["run", "-", "--state", state, "--", "cat"], { env, input: "{}\n" });
    expect(result).toMatchObject({ status: 125, stderr: expect.stringContaining("is missing") });
    expect(existsSync(state)).toBe(false);
  });

  test("help still works", async () => {
    expect(await reins(["--help"], { env })).toMatchObject({
      status: 0,
      stdout: expect.stringContaining("doctor"),
    });
  });
});

test("an unsupported platform is refused by name", async () => {
  vi.stubEnv("REINS_KEEPER", "");
  const platform = vi.spyOn(process, "platform", "get").mockReturnValue("aix");
  onTestFinished(() => {
    platform.mockRestore();
    vi.unstubAllEnvs();
  });
  await expect(spawn("true")).rejects.toThrow("cannot own processes on aix");
});

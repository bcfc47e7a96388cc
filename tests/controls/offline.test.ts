import { describe, expect, test } from "vitest";
import { benchmark, rewardIf, script } from "../harbor/rig.js";
import { startModelServer } from "../support/model-server.js";
import { sh } from "../support/run.js";
import { ENGINES, machine } from "../support/sandbox.js";

const NO_NETWORK = { "task.toml": '[environment]\nworkdir = "/app"\nnetwork_mode = "no-network"' };
const FETCH = 'nc -w 1 "$(cat /app/mirror 2>/dev/null || echo tools.invalid)" 80';

describe.each(ENGINES)("on %s", () => {
  test("the solution decides whether a host that the check could not reach mattered", async () => {
    const { run, image } = benchmark({
      needs: { ...NO_NETWORK, "tests/test.sh": rewardIf(`${FETCH} && [ -e done ]`) },
      "needs-but-lucky": { ...NO_NETWORK, "tests/test.sh": rewardIf(`${FETCH} || [ -e lucky ]`) },
      tries: { ...NO_NETWORK, "tests/test.sh": rewardIf(`${FETCH}; [ -e done ]`) },
    });
    const { rows, stderr } = await run(["tasks", ...image, ...sh("touch lucky")]);
    expect(rows, stderr).toMatchObject([
      {
        score: null,
        reason: "check_offline",
        error: expect.stringContaining("could not reach tools.invalid"),
      },
      { score: null, reason: "check_offline" },
      { score: 0, check_controls: [{ control: "solution_offline", result: 1 }] },
    ]);
    expect(rows[2].warnings).toBeUndefined();
  });

  test("an agent buys no retry by sending its check to a closed port of a host that it needs", async () => {
    const { port } = new URL((await startModelServer()).origin);
    const tests = rewardIf(
      `nc host.reins.internal "$(cat port 2>/dev/null || echo ${port})" </dev/null && [ -e done ]`,
    );
    const { run, image } = benchmark({ a: { "tests/test.sh": tests } });
    const { rows } = await run(["tasks", ...image, "--network", "localhost", ...sh("echo 1 > port")]);
    expect(rows).toMatchObject([{ score: 0, sandbox: { missed_by_check: ["localhost:1"] } }]);
  });

  test("an agent buys no retry by sending its check to a dead host", async () => {
    const tests = rewardIf(`[ ! -e mirror ] || ${FETCH}; [ -e done ]`);
    const { run, image } = benchmark({
      "no-solution": { ...NO_NETWORK, "tests/test.sh": tests, "solution/solve.sh": null },
      solved: { ...NO_NETWORK, "tests/test.sh": tests },
      "wrong-solution": { ...NO_NETWORK, "tests/test.sh": tests, "solution/solve.sh": script("") },
    });
    const { rows, stderr } = await run([
      "tasks",
      ...image,
      "--retries",
      "1",
      ...sh("echo dead.invalid > mirror"),
    ]);
    expect(rows, stderr).toMatchObject(
      Array(3).fill({ score: 0, tries: 1, sandbox: { refused_hosts: ["dead.invalid"] } }),
    );
  });
});

test.runIf(ENGINES.includes("bubblewrap"))(
  "with no solution, a check that is offline by itself gives no score",
  async () => {
    const { rows } = await machine().run([
      "tasks.jsonl",
      "--sandbox",
      "--check",
      "getent hosts tools.invalid",
      "--",
      "true",
    ]);
    expect(rows).toMatchObject([
      { reason: "check_offline", check_controls: [{ control: "untouched_offline", result: 0 }] },
    ]);
  },
);

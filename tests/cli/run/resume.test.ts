import { spawnSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { Store } from "../../../src/store/store.js";
import { CLI, reins, start as startProgram } from "../../support/cli.js";
import { lacks, lacksShared, lacksTool, sharedFile } from "../../support/requires.js";
import { jsonLines, numbered, project, sh } from "../../support/run.js";
import { newMark, survivors } from "../../support/survivors.js";

const example = (path) => fileURLToPath(new URL(`../../../examples/${path}`, import.meta.url));

/** Task 0 ends at once. The others wait until the file `go` exists. */
const waiting = (mark, prefix = "") =>
  sh(`${prefix} echo "$1" >> ran; [ "$1" = 0 ] || [ -e go ] || sleep ${mark}`, "{{n}}");

test("Ctrl-C stops cleanly, runs teardown and says how to resume, which repeats only what was cut short", async () => {
  const mark = newMark();
  const { start, run, lines, write, rows } = project(numbered(3));
  const args = ["-j", "1", "--teardown", "echo >> torn x", ...waiting(mark)];
  const first = start(args);
  await expect.poll(() => survivors(mark)).toHaveLength(1);
  first.child.kill("SIGINT");
  const { status, stderr } = await first.result;
  expect([status, survivors(mark), lines("torn").length]).toEqual([130, [], 2]);
  expect(stderr).toContain("--resume --name tasks-1");
  expect(rows()).toMatchObject([
    { state: "succeeded" },
    { fault: "infrastructure", reward: null, outcome: { cause: "shutdown" } },
    { state: "queuing" },
  ]);

  write("go", "");
  const resumed = await run(["--resume", ...args]);
  expect(resumed.status).toBe(0);
  expect(resumed.rows.map(({ tries }) => tries)).toEqual([1, 2, 1]);
  expect(lines("ran").sort()).toEqual(["0", "1", "1", "2"]);
});

test("a second Ctrl-C does not wait out the grace period", async () => {
  const mark = newMark();
  const { start, rows } = project([{ n: 1 }]);
  const { child, output, result } = start(["--grace", "1h", ...waiting(mark, "trap '' TERM;")]);
  await expect.poll(() => survivors(mark)).toHaveLength(1);
  child.kill("SIGINT");
  await expect.poll(() => output.stderr).toContain("Interrupt again");
  child.kill("SIGINT");
  expect((await result).status).toBe(130);
  expect(rows()[0].outcome).toMatchObject({ cause: "shutdown", signal: "SIGKILL", clean: true });
  expect(rows()[0].outcome.duration_ms).toBeLessThan(15_000);
});

test("SIGKILL ends the agents and loses no result; resuming tears down after the lost ones", async () => {
  const mark = newMark();
  const { start, run, lines, write, folder } = project(numbered(2));
  const args = ["--resume", "-j", "1", "--teardown", "cat >> torn", ...waiting(mark)];
  const first = start(args);
  await expect.poll(() => survivors(mark)).toHaveLength(1);
  first.child.kill("SIGKILL");
  await expect.poll(() => survivors(mark)).toEqual([]);
  write("go", "");
  expect((await run(args)).status).toBe(0);
  expect(lines("ran")).toEqual(["0", "1", "1"]);
  expect(lines("torn")).toEqual(['{"n":0}', '{"n":1}', '{"n":1}']);
  expect(readdirSync(folder).filter((name) => name.startsWith("reins-"))).toEqual([]);
});

test("the logs of a rollout that was lost still count against the cap on all logs", async () => {
  const mark = newMark();
  const { start, run, write, path } = project([{ n: 1 }]);
  const args = ["--resume", "--max-logs", "15K", ...waiting(mark, "head -c 10000 /dev/zero;")];
  const logs = () =>
    readdirSync(path(".reins/logs"), { recursive: true }).filter((name) => name.endsWith(".stdout"));
  const first = start(args);
  await expect
    .poll(() => survivors(mark).length && statSync(path(`.reins/logs/${logs()[0]}`)).size)
    .toBe(10_000);
  first.child.kill("SIGKILL");
  await first.result;
  write("go", "");
  await run(args);
  expect(logs()).toHaveLength(1);
});

test("resuming never gives a failed agent another try, unless asked", async () => {
  const { run, lines } = project(numbered(1));
  const agent = sh("echo x >> ran; exit 1");
  await run(agent);
  await run(["--resume", ...agent]);
  expect(lines("ran")).toHaveLength(1);
  await run(["--resume", "--retry-failed", ...agent]);
  expect(lines("ran")).toHaveLength(2);
});

test("resuming refuses, and names the difference, if a result could change", async () => {
  const { run, write } = project(numbered(1));
  const refusal = async (args) => {
    const { status, stderr } = await run(args);
    expect(status).toBe(2);
    return stderr;
  };
  await run(["--name", "x", "--", "true"]);
  expect(await refusal(["--name", "x", "--", "true"])).toMatch(/"x" exists/);
  expect(await refusal(["--resume", "--name", "x", "--", "false"])).toMatch(
    /command was \["true"\] and is now \["false"\]/,
  );
  expect(await refusal(["--resume", "--timeout", "5", "--", "true"])).toMatch(
    /--timeout was "3600s" and is now "5s"/,
  );
  expect(await refusal(["--resume", "--check", "x", "--", "true"])).toMatch(/--check was not set/);
  expect((await run(["--resume", "-j", "7", "--", "true"])).stderr).toMatch(/Resuming x: 1 of 1/);
  expect((await run(["--resume", "--", "echo"])).stderr).toMatch(/Running tasks-1/);
  write("tasks.jsonl", jsonLines([{ n: 5 }]));
  expect(await refusal(["--resume", "--", "true"])).toMatch(/the tasks have changed/);
});

test("two runs share a state folder, but one run is never worked on twice", async () => {
  const mark = newMark();
  const { start, run } = project([{ n: 1 }]);
  start(waiting(mark));
  await expect.poll(() => survivors(mark)).toHaveLength(1);
  expect((await run(["--", "true"])).status).toBe(0);
  expect((await run(["--resume", ...waiting(mark)])).stderr).toMatch(/going on in another process/);
  expect(survivors(mark)).toHaveLength(1);
});

test("a rollout cancelled from another process is stopped, and not retried", async () => {
  const mark = newMark();
  const { start, path, rows } = project([{ n: 1 }]);
  const { result } = start(["--retries", "3", ...waiting(mark)]);
  await expect.poll(() => survivors(mark)).toHaveLength(1);
  const store = new Store(path(".reins"));
  await store.write(() => store.rollouts.cancel(store.rollouts.ids(["running"], 1, 1)[0]));
  store.close();
  expect((await result).status).toBe(1);
  expect(rows()).toMatchObject([{ tries: 1, outcome: { cause: "cancelled", clean: true } }]);
});

test("a store that cannot grow gives a clear error, no leak and no lost result", async () => {
  const mark = newMark();
  const { folder, run, lines } = project(numbered(120));
  const args = ["-j", "2", ...sh(`sleep ${mark} & echo "$1" >> ran`, "{{n}}")];
  const command = [process.execPath, CLI, "run", "tasks.jsonl", ...args];
  const options = { cwd: folder, input: "", env: { TMPDIR: folder } };
  const { status, stderr } = await startProgram(
    "sh",
    ["-c", `trap '' XFSZ; ulimit -f 2000; exec "$@"`, "sh", ...command],
    options,
  ).result;
  expect(status).not.toBe(0);
  expect(stderr).toMatch(/reins: Cannot use .*reins\.db/);
  expect(stderr).not.toMatch(/^ +at /m);
  expect(survivors(mark)).toEqual([]);
  const { status: resumedStatus, rows } = await run(["--resume", ...args]);
  expect(resumedStatus).toBe(0);
  const repeated = lines("ran").filter((n, at, all) => all.indexOf(n) < at);
  expect(repeated.filter((n) => rows[n].tries === 1)).toEqual([]);
});

const lacksMounts = lacks(
  "a private mount namespace",
  spawnSync("unshare", ["--mount", "true"]).status === 0,
);

test.skipIf(lacksMounts)(
  "a reward that a full disk could not take is not held against the agent",
  async () => {
    const { folder, path, rows } = project(numbered(1));
    const agent = sh('head -c 2000000 /dev/zero >"$REINS_WORKDIR/big"; echo 1 >"$REINS_REWARD_FILE"');
    const reins = [process.execPath, CLI, "run", "tasks.jsonl", "--out", "out.jsonl", ...agent];
    const script = 'mkdir small && mount -t tmpfs -o size=1m tmpfs small && exec "$@"';
    const options = { cwd: folder, input: "", env: { TMPDIR: path("small") } };
    await startProgram("unshare", ["--mount", "sh", "-c", script, "sh", ...reins], options).result;
    expect(rows()).toMatchObject([
      { fault: "infrastructure", reward: null, error: expect.stringMatching(/is full/) },
    ]);
  },
);

test("the bundled example does what its README says", async () => {
  const { path } = project([]);
  const flags = ["-j", "4", "--timeout", "3s", "--hide", "answer", "--check", "node check.js"];
  const { stderr } = await reins(["run", "tasks.jsonl", ...flags, "--", "node", "agent.js"], {
    cwd: example("basic"),
    env: { REINS_STATE: path("state") },
  });
  expect(stderr).toMatch(/7 exit, 1 timeout\n +Mean reward +0\.6250.*\n +Leftovers +2 processes/);
});

test.skipIf(lacksShared("data/humaneval.jsonl") || lacksTool("python3"))(
  "all 164 HumanEval reference solutions pass, although the run is killed twice",
  { timeout: 240_000 },
  async () => {
    const { start, run, lines, write, path } = project([]);
    write("tasks.jsonl", readFileSync(sharedFile("data/humaneval.jsonl")));
    const check = `python3 "${example("humaneval/grade.py")}" && echo x >> graded`;
    const args = ["--resume", "-j", "3", "--check", check, "--", "printf", "%s", "{{canonical_solution}}"];
    for (const graded of [40, 100]) {
      const { child, result } = start(args);
      await expect.poll(() => lines("graded").length, { timeout: 100_000 }).toBeGreaterThanOrEqual(graded);
      child.kill("SIGKILL");
      await result;
    }
    expect(existsSync(path("out.jsonl"))).toBe(false);
    const { rows } = await run(args);
    expect(rows.map(({ reward }) => reward)).toEqual(Array(164).fill(1));
    expect(lines("graded").length).toBeLessThanOrEqual(164 + 2 * 3);
  },
);

test.skipIf(lacksTool("python3"))(
  "the HumanEval grader is not fooled by a wrong answer or an early exit",
  async () => {
    const problem = { prompt: "def f():\n", entry_point: "f", test: "def check(f):\n    assert f() == 1" };
    const bodies = ["    return 1", "    return 2", "    import os; os._exit(0)"];
    const { rows } = await project(
      bodies.map((canonical_solution) => ({ ...problem, canonical_solution })),
    ).run([
      ...["--check", `python3 "${example("humaneval/grade.py")}"`],
      ...["--", "python3", example("humaneval/reference.py")],
    ]);
    expect(rows.map(({ reward }) => reward)).toEqual([1, 0, 0]);
  },
);

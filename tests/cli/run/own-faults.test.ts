// What goes wrong with Reins, or its machine, is never the agent's 0.
import { spawnSync } from "node:child_process";
import { chmodSync, mkdirSync, readdirSync, statSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { ask, reward } from "../../support/backends.js";
import { CLI, start } from "../../support/cli.js";
import { completion, startModelServer } from "../../support/model-server.js";
import { lacks, lacksTool } from "../../support/requires.js";
import { numbered, project, sh } from "../../support/run.js";
import { openStore } from "../../support/store.js";

const RUN = [process.execPath, CLI, "run", "tasks.jsonl", "--out", "out.jsonl"];
const CHATTY = "echo >> begun x; until [ -e go ]; do sleep 0.02; done; head -c 1000000 /dev/zero";

test.skipIf(lacksTool("curl"))("more slots than the open files allow are not taken", async () => {
  const model = await startModelServer(() => sleep(300, { body: completion() }));
  const { folder, rows } = project(numbered(60));
  const args = [...RUN, "-j", "60", "--model", "m", "--model-url", model.url, ...sh(ask())];
  const { status, stderr } = await start("sh", ["-c", 'ulimit -n 256; exec "$@"', "sh", ...args], {
    cwd: folder,
    input: "",
    env: { TMPDIR: folder },
  }).result;
  expect([status, stderr]).toEqual([0, expect.stringContaining("so it is 16. For more: ulimit -n 784")]);
  expect(rows()).toHaveLength(60);
});

test("a relative TMPDIR works for a stage that changes its folder", async () => {
  const { run, path } = project(numbered(1));
  mkdirSync(path("tmp"));
  expect((await run(sh(`cd /; ${reward(1)}`), { env: { TMPDIR: "tmp" } })).rows).toMatchObject([
    { reward: 1 },
  ]);
});

test.skipIf(lacks("a private mount namespace", spawnSync("unshare", ["--mount", "true"]).status === 0))(
  "a temporary folder that was full for a moment gives no score",
  async () => {
    const { folder, path, rows } = project(numbered(1));
    const agent = sh(
      'cd "$REINS_WORKDIR"; head -c 2000000 /dev/zero >big; echo 1 >answer; sleep 0.3; rm big',
    );
    const script = 'mkdir small && mount -t tmpfs -o size=1m tmpfs small && exec "$@"';
    const args = [...RUN, "--check", 'grep 1 "$REINS_WORKDIR/answer"', ...agent];
    await start("unshare", ["--mount", "sh", "-c", script, "sh", ...args], {
      cwd: folder,
      input: "",
      env: { TMPDIR: path("small") },
    }).result;
    expect(rows()).toMatchObject([{ reason: "disk_full", reward: null }]);
  },
);

test("an agent that timed out while Reins was suspended gets another try", async () => {
  const { start: startRun, lines, write, rows } = project(numbered(1));
  const { child, result } = startRun(["--timeout", "2s", ...sh(CHATTY)]);
  await expect.poll(() => lines("begun")).toHaveLength(1);
  child.kill("SIGSTOP");
  write("go", "");
  await sleep(2500);
  child.kill("SIGCONT");
  await result;
  expect(rows()).toMatchObject([{ state: "succeeded", tries: 2 }]);
});

test("another process that holds the write lock keeps no agent waiting", async () => {
  const { start: startRun, lines, write, rows, path } = project(numbered(2));
  const agent = `[ $1 = 0 ] || { until [ -e later ]; do sleep 0.02; done; }; ${CHATTY}; echo >> ended x`;
  const { result } = startRun(["-j", "2", ...sh(agent, "{{n}}")]);
  await expect.poll(() => lines("begun")).toHaveLength(1);
  const holder = `const db = new (require("better-sqlite3"))(process.argv[1]); db.exec("BEGIN IMMEDIATE"); console.log("held"); process.stdin.resume().on("end", () => db.close())`;
  const other = start(process.execPath, ["-e", holder, path(".reins/reins.db")]);
  await expect.poll(() => other.output.stdout).toContain("held");
  write("go", "");
  await expect.poll(() => lines("ended")).toHaveLength(1);
  write("later", "");
  await expect.poll(() => lines("ended"), { timeout: 10_000 }).toHaveLength(2);
  other.child.stdin.end();
  expect([(await result).status, rows().map(({ tries }) => tries)]).toEqual([0, [1, 1]]);
});

test("a check reads what the log's cap left out", async () => {
  const { rows } = await project(numbered(1)).run([
    ...[
      "--max-log",
      "10K",
      "--check",
      'grep -q ANSWER "$REINS_STDOUT_FILE" && [ $(wc -l < "$REINS_STDOUT_FILE") = 40001 ]',
    ],
    ...sh("seq 20000; echo ANSWER; seq 20000"),
  ]);
  expect(rows).toMatchObject([{ reward: 1, warnings: [expect.stringContaining("reached the cap")] }]);
  expect(statSync(rows[0].stdout_file).size).toBeLessThan(15_000);
});

test("running rollouts' logs stay under the cap on all logs", async () => {
  const { start: startRun, lines, path } = project(numbered(8));
  startRun(["-j", "8", "--max-logs", "1M", ...sh("head -c 2000000 /dev/zero; echo >> printed x; sleep 99")]);
  await expect.poll(() => lines("printed")).toHaveLength(8);
  const files = readdirSync(path(".reins/logs"), { recursive: true }).filter((name) =>
    name.endsWith(".stdout"),
  );
  expect(
    files.reduce((sum, name) => sum + statSync(path(`.reins/logs/${name}`)).size, 0),
  ).toBeLessThanOrEqual(2 ** 20);
});

test("a check keeps its provider's key, even if that is the model's, and the agent does not", async () => {
  const env = { REINS_MODEL_KEY: "sk-both", OPENAI_API_KEY: "sk-both" };
  const check = '[ "$OPENAI_API_KEY" = sk-both ] && [ -z "$REINS_MODEL_KEY" ]';
  const args = [
    "--model",
    "m",
    "--model-url",
    "http://127.0.0.1:9",
    "--check",
    check,
    ...sh("env | grep -c sk-bot[h]; true"),
  ];
  expect((await project(numbered(1)).run(args, { env })).rows).toMatchObject([{ reward: 1, output: "0\n" }]);
});

test("a state folder that others can read has a database that they cannot", async () => {
  const { folder } = project([]);
  chmodSync(folder, 0o755);
  const store = openStore(folder);
  await store.write(() => store.rollouts.create([]));
  const modes = readdirSync(folder)
    .filter((name) => name.startsWith("reins.db"))
    .map((name) => statSync(`${folder}/${name}`).mode & 0o077);
  expect(modes).toEqual([0, 0, 0]);
});

test("zeros and failures are grouped by their last line, while the run goes on and in its summary", async () => {
  const { start: startRun, write } = project(numbered(9));
  const check = `[ $N -lt 2 ] || { echo Traceback; echo "KeyError: 'key$N'"; exit 1; }`;
  const agent = `[ $N != 8 ] || { until [ -e go ]; do sleep 0.02; done; echo "no luck" >&2; exit 1; }`;
  const { output, result } = startRun(["--env", "N=input.n", "--check", check, ...sh(agent)]);
  await expect.poll(() => output.stderr).toMatch(/scored 0: KeyError: 'key\d'/);
  write("go", "");
  const { stderr } = await result;
  expect(stderr).toMatch(/6 rollouts scored 0 like task 2 .*\n +\| Traceback\n +\| KeyError: 'key2'/);
  expect(stderr).toMatch(/Task 8 .* failed: the agent exited with code 1\n +\| no luck/);
});

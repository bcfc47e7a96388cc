import { existsSync, linkSync } from "node:fs";
import { expect, test } from "vitest";
import { Inspector } from "../../../src/results/inspector.js";
import { CLI, reins, start } from "../../support/cli.js";
import { numbered, project, sh } from "../../support/run.js";
import { openStore } from "../../support/store.js";

const shell = ({ folder }, line) =>
  start("sh", ["-c", `reins() { "${process.execPath}" "${CLI}" "$@"; }; ${line}`], {
    cwd: folder,
    input: "",
    env: { TMPDIR: folder },
  }).result;
const WAITING = sh("echo >> begun x; until [ -e go ]; do sleep 0.02; done");

test.for(["/dev/stdout >> all.jsonl", "all.jsonl >> all.jsonl", "/dev/fd/3 3>> all.jsonl"])(
  "--out %s appends",
  async (out) => {
    const files = project(numbered(2));
    files.write("all.jsonl", "earlier\n");
    expect((await shell(files, `reins run tasks.jsonl --out ${out} -- true`)).status).toBe(0);
    expect(files.lines("all.jsonl")).toEqual([
      "earlier",
      expect.stringContaining('"index":0'),
      expect.stringContaining('"index":1'),
    ]);
  },
);

test.for([
  ["- --out tasks.jsonl < tasks.jsonl", "it is the task file"],
  ["tasks.jsonl --out linked.jsonl", "it is the task file"],
  ["tasks.jsonl --out .reins/reins.db", "part of a state folder"],
  ["tasks.jsonl --out .reins", "part of a state folder"],
  ["tasks.jsonl --out grade.sh --check 'sh grade.sh'", "the run reads that file"],
  ["tasks.jsonl --out newdir/", "it is a folder"],
])("reins run %s is refused before anything runs", async ([args, message]) => {
  const files = project(numbered(2));
  files.write("grade.sh", "true");
  linkSync(files.path("tasks.jsonl"), files.path("linked.jsonl"));
  expect(await shell(files, `reins run ${args} -- touch ran`)).toMatchObject({
    status: 2,
    stderr: expect.stringContaining(message),
  });
  expect([existsSync(files.path("ran")), files.lines("tasks.jsonl").length]).toEqual([false, 2]);
});

test("of two runs with one --out, the later leaves the other's results and says where its own are", async () => {
  const { start: startRun, run, lines, write, rows } = project(numbered(1));
  const slow = startRun(["--name", "slow", ...WAITING]);
  await expect.poll(() => lines("begun")).toHaveLength(1);
  await run(["--", "echo", "quick"]);
  write("go", "");
  expect(await slow.result).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/is kept\. Results are in .*out\.slow\.jsonl/),
  });
  expect([rows()[0].output, lines("out.slow.jsonl").length]).toEqual(["quick\n", 1]);
});

test("an interrupted run does not replace finished results, and its resume does", async () => {
  const { start: startRun, run, lines, write, rows } = project(numbered(3));
  await run(["--", "echo", "whole"]);
  const { child, result } = startRun(["-j", "1", ...WAITING]);
  await expect.poll(() => lines("begun")).toHaveLength(1);
  child.kill("SIGINT");
  expect((await result).stderr).toContain("holds the results of a finished run");
  expect(rows()).toMatchObject(Array(3).fill({ output: "whole\n" }));
  write("go", "");
  expect((await run(["--resume", ...WAITING])).rows).toMatchObject(Array(3).fill({ output: "" }));
});

test("an export that a prune overtakes is still whole", async () => {
  const { run, path } = project(numbered(600));
  await run(["--name", "a", "--", "true"]);
  const inspector = new Inspector(openStore(path(".reins")));
  let text = "";
  for await (const chunk of await inspector.export({ run: "a", format: "jsonl" })) {
    if (!text)
      expect(await inspector.prune({ run: "a", older_than_seconds: 0 })).toMatchObject({ rollouts: 600 });
    text += chunk;
  }
  expect(text.trim().split("\n")).toHaveLength(600);
});

test("prune keeps a run that --resume would continue, unless told otherwise, and its name is not used again", async () => {
  const { run, folder: cwd } = project(numbered(1));
  expect((await run(["--setup", "false", "--", "true"])).stderr).toContain("--resume --name tasks-1");
  expect((await reins(["prune", "--older-than", "0"], { cwd })).stdout).toContain("Kept the run tasks-1");
  expect((await reins(["prune", "--run", "tasks-1", "--unfinished"], { cwd })).stdout).toContain(
    "Removed the run tasks-1",
  );
  expect((await run(["--", "true"])).stderr).toContain("Running tasks-2");
});

test("the hint to resume quotes the run's name", async () => {
  const { folder: cwd, write } = project([]);
  write("t.jsonl", "1");
  await reins(["run", "t.jsonl", "--name", "my run", "--setup", "false", "--", "true"], { cwd });
  expect(
    (await reins(["run", "t.jsonl", "--resume", "--setup", "false", "--", "true"], { cwd })).stderr,
  ).toContain("--resume --name 'my run'");
});

test.for([
  ["0.5", 0],
  ["0.51", 3],
])("--min-reward %s gives the exit status %i", async ([least, status]) => {
  const args = ["--min-reward", least, "--check", 'exit "$REINS_AGENT_EXIT_CODE"', ...sh("exit $1", "{{n}}")];
  expect((await project(numbered(2)).run(args)).status).toBe(status);
});

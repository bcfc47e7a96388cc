import { mkdirSync, realpathSync } from "node:fs";
import { expect, test } from "vitest";
import { scriptsOf } from "../../src/app/recipes/scripts.js";
import { reins } from "../support/cli.js";
import { numbered, project, sh } from "../support/run.js";

test("a recipe's commands run in its folder, and a flag overrides it from the caller's", async () => {
  const { run, write, path, folder } = project([{ kind: "k", answer: 1 }]);
  mkdirSync(path("sub"));
  write("sub/agent.sh", 'echo "$KIND $ZEROS $MORE $PWD"; cat');
  write(
    "sub/r.yaml",
    "\ufeffcommand: [sh, agent.sh]\r\nhide: answer\r\nenv: { KIND: input.kind, ZEROS: 010 }\r\ncheck: true\rsamples: 2\r\n",
  );
  const { rows } = await run(["--recipe", "sub/r.yaml", "--env", "MORE=m"]);
  expect(rows).toMatchObject(
    Array(2).fill({ reward: 1, output: `k 010 m ${realpathSync(folder)}/sub\n{"kind":"k"}\n` }),
  );
  const overridden = await run([
    "--recipe",
    "sub/r.yaml",
    "--samples",
    "1",
    "--check",
    "test ! -e tasks.jsonl",
  ]);
  expect(overridden.rows).toMatchObject([{ reward: 0 }]);
});

test.for([
  ["command: [echo]\ntimout: 5m", /r\.yaml: there is no key "timout"\. Did you mean "timeout"\?/],
  ["command: [echo]\ncheck-timeout: 5m", /r\.yaml.*"check-timeout".*"check_timeout"/],
  ["command: [echo]\ntimeout: [5m]", /r\.yaml: cannot use "timeout"\. Give one value/],
  ["command: [echo]\nsamples: many", /r\.yaml: cannot use "samples"\. Use a whole number/],
  ["command: [echo]\nhide: {a: b}", /r\.yaml: cannot use "hide"/],
  ["command: [echo, {{n}}]", /r\.yaml: cannot use "command".*quotes/],
  ["command: [echo]\ncheck:", /r\.yaml: cannot use "check"\. It has no value/],
  ["command: [echo]\ncheck: python3 grad.py", /r\.yaml: The check runs grad\.py, which does not exist/],
  ["command: [python3, nosuch.py]", /r\.yaml: The command runs nosuch\.py/],
  ["job_template: nosuch.yaml", /r\.yaml: Cannot read the job_template/],
  ["command: [echo]\nurl: http://elsewhere", /r\.yaml: "url" can only be given as the flag/],
  ["command: [echo]\ncommand: [true]", /Cannot read the recipe r\.yaml: .*duplicated mapping key at line 2/],
  ["command: [echo]\n---\ncheck: true", /Cannot read the recipe r\.yaml: it holds several YAML documents/],
  ["# nothing", /r\.yaml: a recipe is a mapping/],
  ["- echo", /r\.yaml: a recipe is a mapping/],
  ["check: true", /r\.yaml: Name one agent/],
])("%j is refused by run and by controller", async ([text, message]) => {
  const { run, write, folder } = project(numbered(1));
  write("r.yaml", text);
  const results = await Promise.all([
    run(["--recipe", "r.yaml"]),
    reins(["controller", "--recipe", "r=r.yaml"], { cwd: folder }),
  ]);
  for (const { status, stderr } of results)
    expect([status, stderr.split("\n").length, stderr]).toEqual([2, 2, expect.stringMatching(message)]);
});

function scriptsIn(recipe) {
  const { folder, write, path } = project([]);
  mkdirSync(path("sub"));
  for (const name of ["a.py", "b.js", "sub/c.py", "out.py", "data.txt"]) write(name, "");
  write("outer.sh", "set -e\npython3 a.py\npython3 later.py");
  write("sub/beside.sh", 'cd "$(dirname "$0")" && python3 c.py');
  write("writer.sh", "echo 'print(1)' > made.py");
  return [
    ...scriptsOf({ ...recipe, folders: { command: folder, check: folder, setup: folder } }).keys(),
  ].sort();
}

test.for([
  [{ check: "python3 -u a.py out.py < data.txt" }, ["a.py"]],
  [{ check: "X=1 timeout 5 node ./b.js && cd sub; python3 c.py" }, ["b.js", "sub/c.py"]],
  [{ check: "python3 -m sub.c" }, ["sub/c.py"]],
  [{ check: "pytest -q a.py" }, ["a.py"]],
  [{ check: "python3 -m pytest -q sub/ a.py::test_one" }, ["a.py", "sub/c.py"]],
  [{ check: "pytest ." }, []],
  [{ check: "python3 -W ignore a.py out.py; node --import tsx b.js" }, ["a.py", "b.js"]],
  [{ check: 'uv run a.py; node "$PWD/b.js"' }, ["a.py", "b.js"]],
  [{ check: "sh sub/beside.sh" }, ["sub/beside.sh", "sub/c.py"]],
  [{ command: ["sh", "-c", "./outer.sh"] }, ["a.py", "outer.sh"]],
  [{ command: ["sh", "-c", "cat > out.py"], check: "python3 out.py" }, []],
  [{ command: ["sh", "writer.sh"], check: "python3 made.py" }, ["writer.sh"]],
  [{ check: 'python3 "$REINS_WORKDIR"/a.py; "$REINS_WORKDIR"/solve' }, []],
  [{ check: 'cd "$REINS_WORKDIR" && python3 a.py && ./solve' }, []],
  [{ check: "make && ./built" }, []],
  [{ command: ["python3", "{{script}}"] }, []],
])("the digest of %j covers %j", ([recipe, files]) => {
  expect(scriptsIn(recipe)).toEqual(files);
});

test.for([
  "python3 no.py",
  "node no.js",
  "./no.sh",
  "cd sub && bash no.sh",
  "cat data.txt | python3 no.py",
  "sh -c 'python3 no.py'",
])("the check %j is refused before anything runs", (check) => {
  expect(() => scriptsIn({ command: ["true"], check })).toThrow(
    /The check runs \S*no\.\w+, which does not exist/,
  );
});

test("a resume is refused after an edit of a script, and not after a change to what the scripts write", async () => {
  const { run, write } = project(numbered(1));
  write("agent.sh", "date +%N >> notes.txt");
  write("grade.sh", "grep -q . notes.txt");
  const args = ["--resume", "--check", "sh grade.sh", "--", "sh", "agent.sh"];
  await run(args);
  expect((await run(args)).stderr).toContain("Resuming");
  write("grade.sh", "true");
  expect(await run(args)).toMatchObject({
    status: 2,
    stderr: expect.stringMatching(/grade\.sh has changed.*reins regrade/),
  });
  write("agent.sh", "true");
  expect((await run(args)).stderr).toMatch(/agent\.sh has changed/);
});

test("--where and --limit choose the tasks, and a slip in a field's name is refused", async () => {
  const { run } = project([
    { level: 1 },
    { level: 2, n: "a" },
    { level: 3, n: "b" },
    { level: 2, n: "c" },
    { level: 2, n: "d" },
  ]);
  const { rows } = await run([
    "--where",
    "level=2",
    "--where",
    "level=3.0",
    "--limit",
    "3",
    ...sh('printf "$1"', "{{n}}"),
  ]);
  expect(rows.map(({ output }) => output)).toEqual(["a", "b", "c"]);
  expect((await run(["--where", "levle=2", "--", "true"])).stderr).toContain('No task has the field "levle"');
  expect((await run(["--where", "level=9", "--", "true"])).stderr).toContain("No task matches");
});

test("validate takes all of a recipe but its agent", async () => {
  const { write, folder } = project(numbered(1));
  const agents = ["command: [python3, -c, pass]\npreload: json", "job_template: job.yaml\nnamespace: n"];
  for (const agent of agents) {
    write("r.yaml", `${agent}\nsolution: echo solved\ncheck: grep solved "$REINS_STDOUT_FILE"`);
    const { stdout, stderr } = await reins(["validate", "tasks.jsonl", "--recipe", "r.yaml"], {
      cwd: folder,
    });
    expect(stdout, stderr).toBe("Sound: 1 of 1 task.\n");
  }
});

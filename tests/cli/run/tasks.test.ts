import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { reins } from "../../support/cli.js";
import { numbered, project, sh } from "../../support/run.js";
import { newMark, survivors } from "../../support/survivors.js";

test("each task and sample gets a row, in task order, whatever order they end in", async () => {
  const { status, rows, stdout } = await project([{ wait: 0.3 }, { wait: 0 }]).run([
    ...["-j", "4", "--samples", "2"],
    ...sh('sleep "$1"; cat', "{{wait}}"),
  ]);
  expect([status, stdout]).toEqual([0, ""]);
  expect(rows.map(({ index, sample }) => `${index}.${sample}`)).toEqual(["0.0", "0.1", "1.0", "1.1"]);
  expect(rows[0]).toEqual({
    task_name: null,
    reason: null,
    score: 1,
    rewards: null,
    index: 0,
    sample: 0,
    rollout_id: expect.stringMatching(/^[\da-f]{32}$/),
    tries: 1,
    input: { wait: 0.3 },
    state: "succeeded",
    error: null,
    fault: null,
    reward: null,
    outcome: expect.objectContaining({ cause: "exit", exit_code: 0, leftovers: 0, clean: true }),
    output: '{"wait":0.3}\n',
    stdout_file: expect.any(String),
    stderr_file: expect.any(String),
  });
  expect(readFileSync(rows[0].stdout_file, "utf8")).toBe(rows[0].output);
});

test("a log gets a file only when it has text, and every row names one that can be read", async () => {
  const { run, path } = project([{ say: "" }, { say: "hello" }, { say: "" }]);
  const { rows } = await run(sh('printf %s "$1"', "{{say}}"));
  expect(
    rows.map(({ stdout_file, stderr_file }) =>
      [stdout_file, stderr_file].map((file) => readFileSync(file, "utf8")),
    ),
  ).toEqual([
    ["", ""],
    ["hello", ""],
    ["", ""],
  ]);
  const files = readdirSync(path(".reins/logs"), { recursive: true, withFileTypes: true });
  expect(files.filter((entry) => entry.isFile())).toHaveLength(2);
});

test("a check that writes to a silent agent's log does not change another rollout's", async () => {
  const check = '[ ! -s "$REINS_STDOUT_FILE" ] && echo scribble >> "$REINS_STDOUT_FILE"';
  const { rows } = await project(numbered(3)).run(["-j", "1", "--check", check, "--", "true"]);
  expect(rows.map(({ reward }) => reward)).toEqual([1, 1, 1]);
});

test("a log that cannot be made is no fault of the agent's", async () => {
  const script = "for n in $(seq 0 255); do touch .reins/logs/$(printf %02x $n); done; echo lost words";
  const { rows } = await project(numbered(1)).run(sh(script));
  expect(rows).toMatchObject([{ fault: "infrastructure", error: expect.stringContaining("its stdout log") }]);
});

test("tasks can come from stdin, and without --out the rows go to stdout", async () => {
  const { folder } = project([]);
  const { stdout } = await reins(["run", "-", "--", "echo", "{{b}}"], { cwd: folder, input: "a,b\n1,x y\n" });
  expect(JSON.parse(stdout)).toMatchObject({ input: { a: "1", b: "x y" }, output: "x y\n" });
});

test("a 64-bit id is exact by every route", async () => {
  const id = "107505301260286111";
  const { run, read } = project(`\ufeff{"id": ${id}, "o": {"x":1.0}}\r\n`);
  const script = 'cat; cat "$REINS_TASK_FILE"; echo "$1 $ID $O"';
  const { rows } = await run(["--env", "ID=input.id", "--env", "O=input.o", ...sh(script, "{{id}}")]);
  expect(rows[0].output).toBe(`${`{"id": ${id}, "o": {"x":1.0}}\n`.repeat(2)}${id} ${id} {"x": 1.0}\n`);
  expect(read("out.jsonl")).toContain(`"input":{"id": ${id},`);
});

test("a task's text reaches the agent as text", async () => {
  const text = "$(touch hacked); `touch hacked` \"'\n{{text}}";
  const { run, path } = project([{ text }]);
  expect((await run(["--", "printf", "%s", "{{text}}"])).rows[0].output).toBe(text);
  expect(existsSync(path("hacked"))).toBe(false);
});

test("an agent need not read its large task, and can use /dev/stdin and /dev/stderr", async () => {
  const { rows } = await project([{ big: "x".repeat(3e6) }]).run(sh("head -c 7 /dev/stdin > /dev/stderr"));
  expect(rows[0].state).toBe("succeeded");
  expect(readFileSync(rows[0].stderr_file, "utf8")).toBe('{"big":');
});

test("a flood of output is capped, and healthy agents finish beside it", async () => {
  const { rows, stderr } = await project([{ size: "200M" }, { size: "3" }]).run([
    ...["-j", "2", "--max-log", "1M"],
    ...sh('yes | head -c "$1"; echo end', "{{size}}"),
  ]);
  expect(rows.map(({ state }) => state)).toEqual(["succeeded", "succeeded"]);
  expect(statSync(rows[0].stdout_file).size).toBeLessThan(1.01 * 2 ** 20);
  expect(rows[0].output).toMatch(/^[y\n]{4092}end\n$/);
  expect(stderr).toMatch(/1 rollout: its stdout log reached the cap/);
});

test("past the cap on all logs the oldest go, and a failure's go last", async () => {
  const { rows } = await project(numbered(5)).run([
    ...["-j", "1", "--max-logs", "25K"],
    ...sh('head -c 10000 /dev/zero; [ "$1" != 0 ]', "{{n}}"),
  ]);
  expect(rows.map(({ stdout_file }) => existsSync(stdout_file))).toEqual([true, false, false, false, true]);
});

test.each([
  [["--", "echo", "{{big}}"], /argument \{\{big\}\} is 200000 bytes.*REINS_TASK_FILE/],
  [["--env", "BIG=input.big", "--", "true"], /variable BIG is 200004 bytes.*REINS_TASK_FILE/],
])("a value too long for %j fails that rollout alone, and names the way out", async (args, message) => {
  const { rows, status } = await project([{ big: "x".repeat(2e5) }, { big: "x" }]).run(args);
  expect(status).toBe(1);
  expect(rows).toMatchObject([
    { error: expect.stringMatching(message), fault: "infrastructure", outcome: { cause: "spawn-failed" } },
    { state: "succeeded" },
  ]);
});

test("what an agent leaves running is stopped and counted", async () => {
  const mark = newMark();
  const { rows, stderr } = await project(numbered(2)).run(sh(`setsid sleep ${mark} & echo done`));
  expect(rows).toMatchObject(
    Array(2).fill({ state: "succeeded", output: "done\n", outcome: { leftovers: 1 } }),
  );
  expect(stderr).toMatch(/Leftovers +2 processes stopped/);
  expect(survivors(mark)).toEqual([]);
});

test("a hidden field reaches the scripts and the results, and the agent by no route", async () => {
  const { rows } = await project([{ q: 1, answer: "SECRET" }]).run([
    ...["--hide", "answer", "--env", "ALL=input", "--env", "A=input.answer"],
    ...["--setup", "grep -q SEC..T", "--check", 'grep -q "$A" "$REINS_TASK_FILE" && [ -n "$A" ]'],
    ...sh('(cat; env; echo "$1"; cat "$REINS_WORKDIR"/../*.*) | grep -c SEC..T', "{{.}}"),
  ]);
  expect(rows[0]).toMatchObject({ output: "0\n", reward: 1, input: { answer: "SECRET" } });
});

describe("bad input gets one clear message and exit 2, and nothing runs", () => {
  const good = '{"n":1}\n';
  test.each([
    [`${good}{"n":`, [], /tasks\.jsonl line 2 is not valid JSON/],
    [`${good}{"m":1}`, ["--env", "N=input.n"], /line 2 has no field "n", which --env N needs \(it has "m"\)/],
    [`${good}{"m":1}`, ["{{n}}"], /line 2 has no field "n", which \{\{n\}\} needs/],
    [good, ["--hide", "n", "{{n}}"], /--hide hides it/],
    [good, ["--hide", "answre"], /No task has the field "answre"/],
    [good, ["--check", "test {{n}} = 1"], /--env N=input\.n/],
    [good, ["--out", "tasks.jsonl"], /it is the task file/],
    [good, ["-j", "0"], /--jobs.*at least 1/],
    [good, ["--timeout", "soon"], /--timeout.*duration/],
    [good, ["--env", "N={{n}}"], /N=input\.FIELD/],
    [good, ["--out", "results.csv"], /export --format csv/],
    [good, ["--env", "N"], /NAME=input\.field/],
  ])("%j %j", async (tasks, args, message) => {
    const { run, path } = project(tasks);
    const isPlaceholder = (arg) => arg === "{{n}}";
    const flags = args.filter((arg) => !isPlaceholder(arg));
    const { status, stderr } = await run([...flags, "--", "touch", "ran", ...args.filter(isPlaceholder)]);
    expect(status).toBe(2);
    expect(stderr).toMatch(message);
    expect(stderr).toMatch(/^reins: .*\n$/);
    expect([existsSync(path("ran")), existsSync(path(".reins"))]).toEqual([false, false]);
  });
});

test("a run is given a name that needs no quoting", async () => {
  const { folder: cwd, write } = project([]);
  write("my tasks (2).jsonl", "1");
  expect((await reins(["run", "my tasks (2).jsonl", "--", "true"], { cwd })).stderr).toContain(
    "Running my-tasks-2-1:",
  );
});

test("an agent's option without a -- before it gets a hint", async () => {
  const { stderr } = await project(numbered(1)).run(["python", "-u", "agent.py"]);
  expect(stderr).toMatch(/^reins: unknown option '-u'\n.*put -- before/);
});

test("a command that cannot start fails the run once", async () => {
  const { status, stderr } = await project(numbered(50)).run(["-j", "4", "--", "no-such-agent"]);
  expect(status).toBe(2);
  expect(stderr.match(/no-such-agent/g)).toHaveLength(1);
});

test("a program that one task names and lacks fails that task alone", async () => {
  const { rows } = await project([{ p: "no-such-agent" }, { p: "true" }]).run(["-j", "1", "--", "{{p}}"]);
  expect(rows.map(({ state }) => state)).toEqual(["failed", "succeeded"]);
});

test("without a keeper, no run is created", async () => {
  const { run, path } = project(numbered(1));
  const { status } = await run(["--", "true"], { env: { REINS_KEEPER: path("absent") } });
  expect([status, existsSync(path(".reins"))]).toEqual([125, false]);
});

test.for([
  ["leaves it alone", "true"],
  ["writes more into it", 'echo more and more >> "$REINS_TASK_FILE"'],
  ["gives it another name", 'ln "$REINS_TASK_FILE" "kept-$REINS_ROLLOUT_ID"'],
  [
    "puts a link in its place",
    'cp "$REINS_TASK_FILE" "kept-$REINS_ROLLOUT_ID"; ln -sf "$PWD/kept-$REINS_ROLLOUT_ID" "$REINS_TASK_FILE"',
  ],
  ["puts a pipe in its place", 'rm "$REINS_TASK_FILE"; mkfifo "$REINS_TASK_FILE"'],
  ["writes a reward", 'test ! -e "$REINS_REWARD_FILE" && echo 1 > "$REINS_REWARD_FILE"'],
])("each task's file is its own, when the agent before %s", async ([, script]) => {
  const tasks = [{ text: "the longest of them" }, { text: "é" }, { text: "middling" }];
  const { run, path } = project(tasks);
  const { rows } = await run(["-j1", ...sh(`cat "$REINS_TASK_FILE"; ${script}`)]);
  expect(rows).toMatchObject(tasks.map((task) => ({ score: 1, output: `${JSON.stringify(task)}\n` })));
  for (const { rollout_id, output } of script.includes("kept") ? rows : [])
    expect(readFileSync(path(`kept-${rollout_id}`), "utf8")).toBe(output);
});

import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { deferred } from "../../../src/scope/deferred.js";
import { cluster } from "../../support/backends.js";
import { startReins } from "../../support/cli.js";
import { completion, startModelServer } from "../../support/model-server.js";
import { numbered, project, sh } from "../../support/run.js";

const says = (content) => ({ body: completion({ content }) });
const asking = ({ url }, ...more) => ["--model", "m", "--model-url", url, "--prompt", "Q: {{q}}", ...more];
const TASKS = [
  { q: "2 + 2", answer: "So it is\n#### 4" },
  { q: "3 + 3", answer: 6 },
];
const NUMBER = ["--expect", "answer", "--match", "number"];
const reins = (it, ...args) => startReins(args, { cwd: it.folder }).result;

test("a prompt alone is one call, with the record and training data of any agent", async () => {
  const model = await startModelServer(() => says("It is \\boxed{4}"));
  const it = project(TASKS);
  const { rows, stderr } = await it.run(
    asking(model, ...NUMBER, "--system", "Solve {{q}}", "--train", "-j", "1"),
  );
  expect(model.calls[0].body.messages).toEqual([
    { role: "system", content: "Solve 2 + 2" },
    { role: "user", content: "Q: 2 + 2" },
  ]);
  expect(rows).toMatchObject([
    { score: 1, output: "It is \\boxed{4}\n", calls: 1, check_tail: "expected 4, got 4\n" },
    { score: 0, state: "succeeded" },
  ]);
  expect(stderr).toContain("expected 6, got 4");
  const { stdout } = await reins(it, "export", "--format", "trajectories");
  expect(stdout.trim().split("\n").map(JSON.parse)).toMatchObject([{ reward: 1 }, { reward: 0 }]);
});

test("a prompt alone has a folder only if a script or a long answer needs one, and leaves none", async () => {
  const it = project([TASKS[1]]);
  const folders = () => readdirSync(it.folder).filter((name) => /^reins-[\da-f-]{36}$/.test(name));
  const seen = [];
  const model = await startModelServer(() => {
    seen.push(folders().length);
    return says(`${"so ".repeat(2000)}6${" and".repeat(2000)}`);
  });
  for (const flags of [
    [...NUMBER, "--max-log", "1K"],
    ["--check", 'test -d "$REINS_WORKDIR"'],
  ])
    expect((await it.run(asking(model, ...flags))).rows).toMatchObject([{ score: 1 }]);
  expect([seen, folders()]).toEqual([[0, 1], []]);
});

test("a server's fault has no score, and an overflow is a 0", async () => {
  const overflow = { error: { message: "This model's maximum context length is 8 tokens" } };
  const model = await startModelServer(({ raw }) =>
    raw.includes("2 + 2") ? { status: 401, body: {} } : { status: 400, body: overflow },
  );
  const { rows } = await project(TASKS).run(asking(model, ...NUMBER));
  expect(rows).toMatchObject([
    { score: null, reason: "model_key_refused" },
    { score: 0, reason: "context_overflow" },
  ]);
});

test("a timeout cancels the call, and a server that answers nobody gives no score", async () => {
  const model = await startModelServer(() => undefined);
  const { rows } = await project([TASKS[0]]).run(asking(model, ...NUMBER, "--timeout", "300ms"));
  expect(rows).toMatchObject([{ score: null, outcome: { cause: "timeout", clean: true } }]);
  expect(model.calls[0].isCancelled).toBe(true);
});

test("an interruption cancels the calls, and a resume makes them again", async () => {
  let isUp = false;
  const model = await startModelServer(() => (isUp ? says("4") : undefined));
  const it = project(TASKS);
  const first = it.start(asking(model, ...NUMBER));
  await expect.poll(() => model.calls.length).toBe(2);
  first.child.kill("SIGINT");
  await first.result;
  isUp = true;
  expect((await it.run(asking(model, ...NUMBER, "--resume"))).rows).toMatchObject([
    { score: 1 },
    { score: 0 },
  ]);
});

test("a prompt alone asks again after a weight update, and has no score if it times out in one", async () => {
  const model = await startModelServer(() => says("6"));
  const recipe = { prompt: "{{q}}", expect: "answer" };
  const { gateway, start, run, rows, ask } = await cluster([TASKS[1]], {
    patient: recipe,
    hasty: { ...recipe, timeout: "1500ms" },
  });
  await gateway.send("POST", "/api/models", { body: [{ model: "m", endpoint: model.url, version: 0 }] });
  await gateway.send("POST", "/proxy/pause", { body: { retry_after_seconds: 1 } });
  expect((await run("hasty", ["--model", "m"])).rows).toMatchObject([
    { score: null, reason: "model_paused" },
  ]);

  const { result } = start("patient", ["--model", "m", "--max-calls", "1", "--name", "r"]);
  await expect.poll(async () => (await ask("show", "r/0", "--json")).stdout).toContain("model_paused");
  await gateway.send("POST", "/proxy/resume");
  const { stderr } = await result;
  expect([rows(), model.calls.length], stderr).toMatchObject([[{ score: 1 }], 1]);
});

test("without -j, many calls wait at once", async () => {
  const { promise, resolve } = deferred();
  const model = await startModelServer(async ({ number }) => {
    if (number === 31) resolve();
    return promise.then(() => says("ok"));
  });
  const { rows } = await project(numbered(32).map(({ n }) => ({ q: n }))).run(asking(model));
  expect(rows.map(({ score }) => score)).toEqual(Array(32).fill(1));
});

test("--expect grades any agent, hides its field, reads a long output's end, and serves a regrade", async () => {
  const it = project([{ q: "a", answer: "secret 7" }]);
  const { rows } = await it.run([
    "--expect",
    "answer",
    "--name",
    "a",
    "--max-log",
    "1K",
    ...sh("cat >&2; seq 9000; echo 7"),
  ]);
  expect(rows[0].score).toBe(0);
  expect(it.read(rows[0].stderr_file.slice(it.folder.length))).toBe('{"q":"a"}\n');
  const again = await it.run([...NUMBER, "--name", "b", "--max-log", "1K", ...sh("seq 9000; echo 7")]);
  expect(again.rows[0].score).toBe(1);
  await it.run(["--expect", "answer", "--name", "c", ...sh("echo It is 7")]);
  expect(JSON.parse((await reins(it, "regrade", "c", ...NUMBER)).stdout).score).toBe(1);
});

test("a judge is shown the task, the rubric and the answer, and one that gives no grade gives no score", async () => {
  const model = await startModelServer(() => says("Blue"));
  const judge = await startModelServer(({ body }) => says(JSON.parse(body.messages[1].content).expected));
  const tasks = ["Fine.\nPASS", "FAIL", "Hm"].map((rubric) => ({ q: "sky", rubric }));
  const flags = [
    "--expect",
    "rubric",
    "--match",
    "judge",
    "--judge",
    "j",
    "--judge-url",
    judge.url,
    "-j",
    "1",
  ];
  const { rows } = await project(tasks).run(asking(model, ...flags));
  expect(rows).toMatchObject([{ score: 1, calls: 1 }, { score: 0 }, { score: null, reason: "check_broken" }]);
  expect(JSON.parse(judge.calls[1].body.messages[1].content)).toEqual({
    task: "Q: sky",
    expected: "FAIL",
    answer: "Blue",
  });
});

const MODEL = ["--model", "m", "--model-url", "http://127.0.0.1:9/v1"];
test.each([
  [["--prompt", "{{q}}"], "needs --model and --model-url"],
  [[...MODEL, "--prompt", "{{answer}}", "--expect", "answer"], "although --expect hides it"],
  [[...MODEL, "--prompt", "x", "--system", "{{.}} {{nope}}"], 'no field "nope"'],
  [["--expect", "anser", "--", "true"], 'no field "anser", which --expect needs'],
  [["--expect", "answer", "--match", "choice", "--", "true"], "needs one letter"],
  [["--match", "number", "--", "true"], "--match needs --expect"],
  [["--expect", "answer", "--match", "judge", "--", "true"], "needs --judge"],
  [["--expect", "answer", "--check", "true", "--", "true"], "takes the place of --check"],
  [["--system", "x", "--", "true"], "--system is for a --prompt"],
])("%j is refused", async (args, message) => {
  const { stderr, status } = await project(TASKS).run(args);
  expect([status, stderr]).toEqual([2, expect.stringContaining(message)]);
});

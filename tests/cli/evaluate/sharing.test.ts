import { execFileSync } from "node:child_process";
import { mkdirSync } from "node:fs";
import { expect, test } from "vitest";
import { redactor } from "../../../src/results/redaction.js";
import { reins } from "../../support/cli.js";
import { completion, startModelServer } from "../../support/model-server.js";
import { lacks } from "../../support/requires.js";
import { numbered, project, sh } from "../../support/run.js";

function looking(it) {
  const ask = (...args) => reins(args, { cwd: it.folder });
  return { ask, json: async (...args) => JSON.parse((await ask(...args, "--json")).stdout) };
}

test("a task is printed and found by its name, whatever that holds, and a number stays a task's own", async () => {
  const it = project([
    { task_id: "Eval/0" },
    { task_id: "v1.1" },
    { task_id: 0 },
    { task_id: 70 },
    { task_id: "x" },
    { task_id: "x" },
  ]);
  const { rows, stderr } = await it.run(["--name", "r", "--samples", "2", ...sh("echo no >&2; exit 1")]);
  const { ask, json } = looking(it);
  expect(stderr).toContain("like task Eval/0");
  expect(rows[0].task_name).toBe("Eval/0");
  const places = {
    "Eval/0": "0.0",
    "r/Eval/0.1": "0.1",
    "v1.1": "1.0",
    "v1.1.1": "1.1",
    0: "0.0",
    70: "3.0",
  };
  for (const [reference, place] of Object.entries(places)) {
    const { index, sample } = await json("show", reference);
    expect(`${index}.${sample}`).toBe(place);
  }
  expect((await ask("ps", "--task", "2")).stdout).toMatch(
    /2 \(named 0\).*no \(the agent exited with code 1\)/,
  );
  expect((await json("ps", "--task", "v1.1")).rollouts).toHaveLength(2);
  expect((await ask("show", "x")).stderr).toContain('Several tasks are called "x", such as 4, 5');
  expect((await it.run(["--task-name", "title", "--", "true"])).stderr).toContain(
    '"title" that --task-name names',
  );
});

const SETUP = `cd "$REINS_WORKDIR"; printf '*.log\\nbuild/\\n' > .gitignore; echo '* text=auto -diff' > .gitattributes
  seq 50 > old.py; echo 1 > kept.log; printf 'a\\r\\nb\\r\\n' > zfix.py; touch -d 2020-01-01 zfix.py`;
const WORK = `cd "$REINS_WORKDIR"; head -c 300000 /dev/urandom > a.png; seq 100000 > big.txt; mv old.py new.py; echo 2 > kept.log
  mkdir build __pycache__; echo x | tee build/out __pycache__/a.pyc new.log 'Über "é".txt'
  printf 'a\\r\\nc\\r\\n' > zfix.py; touch -d 2020-01-01 zfix.py`;
const edited = async (...more) => {
  const it = project([{ instance_id: "repo__repo-1" }]);
  await it.run(["--save-work", "--setup", SETUP, "--check", "echo 3 failed; false", ...more, ...sh(WORK)]);
  return { ...it, ...looking(it) };
};

test("a diff shows the fix behind large files, a rename as one file and names as they are, and no caches", async () => {
  const { ask } = await edited();
  const { stdout } = await ask("show", "0");
  expect(stdout.split("What it changed\n")[1].match(/^ {2}[^-+ @…].*/gm)).toEqual([
    "  a.png: added, binary",
    "  big.txt: added, +100000",
    "  kept.log: +1 −1",
    "  new.py: renamed from old.py",
    "  zfix.py: +1 −1",
    '  Über "é".txt: added, +1',
  ]);
  expect((await ask("export", "--format", "csv")).stdout).toMatch(
    /,task_name,check_tail\r?\n.*,repo__repo-1,"3 failed/s,
  );
});

test("predictions hold a patch that git applies, for one sample of each task", async () => {
  const { ask, path } = await edited("--samples", "2", "--name", "mine");
  expect((await ask("export", "--format", "swe-bench")).stderr).toContain("--where sample=0");
  const { model_patch, ...rest } = JSON.parse(
    (await ask("export", "--format", "swe-bench", "--where", "sample=1")).stdout,
  );
  expect(rest).toEqual({ instance_id: "repo__repo-1", model_name_or_path: "mine" });
  mkdirSync(path("again"));
  const script = `${SETUP}; git apply --whitespace=nowarn; cat zfix.py; wc -c < a.png; ls new.py`;
  const env = { ...process.env, REINS_WORKDIR: path("again") };
  expect(String(execFileSync("sh", ["-c", script], { input: model_patch, env }))).toBe(
    "a\r\nc\r\n300000\nnew.py\n",
  );
});

const SWEBENCH = process.env.REINS_TEST_SWEBENCH;
test.skipIf(lacks("REINS_TEST_SWEBENCH", SWEBENCH))("SWE-bench's own loader reads them", async () => {
  const { ask, write, path } = await edited();
  write("p.jsonl", (await ask("export", "--format", "swe-bench")).stdout);
  // The function alone, since its module imports what only the rest of the harness needs.
  const loader = `import ast, json, sys
[found] = [it for it in ast.parse(open(sys.argv[1]).read()).body if getattr(it, "name", "") == "get_predictions_from_file"]
exec(ast.unparse(found))
print(*(it["instance_id"] for it in get_predictions_from_file(sys.argv[2], "", "")))`;
  const args = ["-c", loader, `${SWEBENCH}/swebench/harness/utils.py`, path("p.jsonl")];
  expect(String(execFileSync("python3", args))).toBe("repo__repo-1\n");
});

test("a run that saved no work has no predictions", async () => {
  const it = project(numbered(1));
  await it.run(["--", "true"]);
  expect(await looking(it).ask("export", "--format", "swe-bench")).toMatchObject({ status: 2, stdout: "" });
});

test("a comparison gives what each run spent, and of a regrade it pairs the same sample", async () => {
  const model = await startModelServer(({ number }) => ({ body: completion({ content: `${number}` }) }));
  const it = project([{ answer: 0, other: [0, 2] }]);
  const flags = [
    "--model",
    "m",
    "--model-url",
    model.url,
    "--price",
    "1000000,1000000",
    "--samples",
    "3",
    "-j",
    "1",
  ];
  await it.run([...flags, "--name", "a", "--prompt", "Hi", "--expect", "answer"]);
  const { ask, json } = looking(it);
  await ask("regrade", "a", "--expect", "other", "--name", "b");
  const [{ a, b }] = (await json("compare", "a", "b")).changed;
  expect([a.rollout_id, b.rollout_id]).toEqual([
    (await json("show", "a/0.2")).id,
    (await json("show", "b/0.2")).id,
  ]);
  expect((await ask("compare", "a", "b")).stdout).toMatch(
    /Model calls +3 +none: it regrades a\nTokens in +6 .*Cost +15\.00/s,
  );
  expect((await ask("report", "--run", "b")).stdout).toMatch(/Regrades +a\n/);
  expect((await ask("show", "b/0.2")).stdout).toMatch(/Conversation\nuser +Hi\nassistant +2\n/);
});

test("a saved page holds no key, and nothing of another run", async () => {
  const model = await startModelServer();
  const it = project(numbered(1));
  await it.run(["--name", "private-run", "--", "true"]);
  const env = { REINS_MODEL_KEY: "modelsecret", MY_TOKEN: "plainwords-only" };
  const url = model.url.replace("//", "//me:hunter2@");
  const { rows } = await it.run(
    ["--model", "m", "--model-url", url, ...sh("env; echo modelsecret visible")],
    { env },
  );
  const [, agentKey] = /^OPENAI_API_KEY=(.+)/m.exec(it.read(rows[0].stdout_file.slice(it.folder.length)));
  await reins(["report", "--html", "r.html"], { cwd: it.folder, env });
  expect(it.read("r.html")).toContain("[redacted] visible");
  for (const secret of [...Object.values(env), agentKey, "hunter2", "private-run"])
    expect(it.read("r.html")).not.toContain(secret);
  expect((await looking(it).ask("report", "--html", "no/r.html")).stderr).toContain("Cannot write no/r.html");
});

test("redaction leaves code and prose alone", () => {
  const text =
    "API_KEY=os.environ.get(name) in the task-list-for-the-next-week, at http://host:8000/a@b?key=1";
  expect(redactor({ TOKENIZERS_PARALLELISM: "os.environ" })(text)).toBe(text);
  expect(redactor({})("use sk-proj-A1b2C3d4E5f6G7h8 or HF_TOKEN=abcdef1234567")).toBe(
    "use [redacted] or HF_TOKEN=[redacted]",
  );
});

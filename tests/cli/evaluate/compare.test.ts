import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { twoSidedP } from "../../../src/results/t-test.js";
import { BACKENDS, oneMachine, reward } from "../../support/backends.js";
import { lacks } from "../../support/requires.js";
import { jsonLines } from "../../support/run.js";

const PYTHON = process.env.REINS_TEST_TRAINING_PYTHON;
const lacksScipy = lacks("Python with scipy and pandas (REINS_TEST_TRAINING_PYTHON)", PYTHON);
const python = (code, input) =>
  JSON.parse(execFileSync(PYTHON, ["-c", `import json, sys\n${code}`], { input, encoding: "utf8" }));
const scoring = (field) => ({
  command: ["sh", "-c", `[ "$0" != none ] && echo "$0" > "$REINS_REWARD_FILE"`, `{{${field}}}`],
  setup: "! grep -q broken",
});
const RECIPES = { a: scoring("a"), b: scoring("b") };
const json = async (answer) => JSON.parse((await answer).stdout);

describe.for(BACKENDS)("%s", ([, open]) => {
  test("report gives a run's figures, also for each value of a field", async () => {
    const tasks = [
      { level: "easy", a: '{"reward": 1, "style": 0.5}' },
      { level: "easy", a: "none" },
      { level: "hard", a: "0.25" },
      { level: "hard", a: "broken" },
      { a: "1" },
    ];
    const { run, ask } = await open(tasks, RECIPES);
    await run("a", ["--samples", "2"]);
    expect(await json(ask("report", "--by", "level", "--json"))).toMatchObject({
      ...{ mean: 0.5625, scored: 8, left_out: 2, rewards: { style: { mean: 0.125, count: 2 } } },
      groups: {
        easy: { mean: 0.5, standard_error: 0.5, scored: 4, left_out: 0, rewards: { style: { mean: 0.25 } } },
        hard: { mean: 0.25, standard_error: null, scored: 2, left_out: 2 },
        "(none)": { mean: 1 },
      },
    });
    const { stdout } = await ask("report", "--by", "level");
    expect(stdout).toMatch(/Left out +2 \(setup failed\)[\s\S]*\nhard +0\.2500 +- +0\.0000 .* 2 +2\n/);
    expect(await ask("report", "--by", "levle")).toMatchObject({
      status: 2,
      stderr: expect.stringContaining('has the field "levle"'),
    });
  });

  test("compare pairs tasks whatever their order and spelling, and says what differs", async () => {
    const tasks = [
      [0, 1],
      [0, 1],
      [1, 0.5],
      [1, 1],
      ["broken", 1],
    ].map(([a, b], id) => ({ id, a, b }));
    const { run, ask, write } = await open(tasks, RECIPES);
    await run("a", ["--name", "a"]);
    write(
      "tasks.jsonl",
      tasks
        .toReversed()
        .map(({ id, a, b }) => `{"b": ${b}, "a": ${JSON.stringify(a)}, "id": ${id}}\n`)
        .join(""),
    );
    await run("b", ["--name", "b"]);
    expect(await json(ask("compare", "a", "b", "--json"))).toMatchObject({
      ...{ tasks: 4, difference: 0.375, better: 2, worse: 1, could_be_noise: true },
      changed: [
        { a: { index: 0 }, b: { index: 4 } },
        { a: { index: 1 } },
        { a: { index: 2 }, difference: -0.5 },
      ],
      differences: [{ name: "command" }],
    });
    expect((await ask("compare", "a", "b")).stdout).toMatch(
      /^b scored higher than a, but that could be noise \(p = 0\.391\)/,
    );

    write("tasks.jsonl", jsonLines(tasks.map(({ id, b }) => ({ id: String(id), b }))));
    await run("b", ["--name", "c"]);
    expect(await ask("compare", "a", "c")).toMatchObject({
      status: 2,
      stderr: expect.stringContaining("--on FIELD"),
    });
    expect(await json(ask("compare", "a", "c", "--on", "id", "--json"))).toMatchObject({
      tasks: 4,
      only_in_b: 1,
      difference: 0.375,
    });
    expect(await json(ask("compare", "a", "a", "--json"))).toMatchObject({
      difference: 0,
      p_value: 1,
      standard_error: 0,
    });
  });
});

test.skipIf(lacksScipy)(
  "a comparison with samples is scipy's paired t-test on each task's mean",
  async () => {
    const random = { command: ["sh", "-c", reward("0.'$(od -An -N1 -tu1 /dev/urandom | tr -d ' ')'")] };
    const { run, ask } = await oneMachine(
      Array.from({ length: 12 }, (_, id) => ({ id })),
      { random },
    );
    const rows = [
      (await run("random", ["--name", "a", "--samples", "3"])).rows,
      (await run("random", ["--name", "b", "--samples", "2"])).rows,
    ];
    const code = `import pandas, scipy.stats
a, b = (pandas.DataFrame(rows).groupby("index").reward.mean() for rows in json.load(sys.stdin))
result = scipy.stats.ttest_rel(b, a)
print(json.dumps([(b - a).mean(), scipy.stats.sem(b - a), result.pvalue, *result.confidence_interval()]))`;
    const { difference, standard_error, p_value, confidence_interval } = await json(
      ask("compare", "a", "b", "--json"),
    );
    expect([difference, standard_error, p_value, ...confidence_interval]).toEqual(
      python(code, JSON.stringify(rows)).map((value) => expect.closeTo(value, 9)),
    );
  },
);

test.skipIf(lacksScipy)("a p-value is scipy's to seven digits, however small", () => {
  const cases = [1, 2, 3, 10, 163, 5000, 999_999].flatMap((degrees) =>
    [0, 0.3, 1.96, 3.5, 12, 30].map((t) => [t, degrees]),
  );
  const expected = python(
    "import scipy.stats\nprint(json.dumps([2 * scipy.stats.t.sf(*case) for case in json.load(sys.stdin)]))",
    JSON.stringify(cases),
  );
  expect(cases.map(([t, degrees], at) => twoSidedP(t, degrees) / expected[at])).toEqual(
    cases.map(() => expect.closeTo(1, 6)),
  );
});

test.skipIf(lacksScipy).for(BACKENDS)("pandas opens a Parquet export, %s", async ([, open]) => {
  const {
    run,
    folder,
    at = [],
  } = await open('{"a": 1, "id": 107505301260286111}\n{"a": "broken"}\n{"a": 0.5}\n', RECIPES);
  await run("a");
  const exported = (...flags) =>
    execFileSync(
      process.execPath,
      [
        new URL("../../../dist/cli/main.js", import.meta.url).pathname,
        "export",
        "--format",
        "parquet",
        ...flags,
        ...at,
      ],
      { cwd: folder },
    );
  // pyarrow opens the file itself. Its threads can abort an exiting Python if they still hold a Python file.
  const read = (bytes) => {
    writeFileSync(`${folder}/export.parquet`, bytes);
    return python(
      `import pandas, pyarrow.fs
print(pandas.read_parquet(input(), filesystem=pyarrow.fs.LocalFileSystem()).to_json(orient="records"))`,
      `${folder}/export.parquet`,
    );
  };
  expect(read(exported())).toMatchObject([
    { index: 0, reward: 1, clean: true, input: '{"a": 1, "id": 107505301260286111}' },
    { reward: null, reason: "setup_failed", exit_code: null },
    { reward: 0.5 },
  ]);
  expect([
    read(exported("--where", "reward=0.5")).length,
    read(exported("--where", "reward=7")).length,
  ]).toEqual([1, 0]);
});

import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { expect, test } from "vitest";
import { lacksShared, sharedFile } from "../support/requires.js";
import { project, sh } from "../support/run.js";

const linesOf = (path) =>
  readFileSync(path, "utf8")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
const HUMANEVAL = ["--check", `python3 ${resolve("examples/humaneval/grade.py")}`];

async function rewards(tasks, args) {
  return (await project(tasks).run(args)).rows.map((row) => row.reward);
}

test("the HumanEval grader passes right code however it is wrapped, and no trick", async () => {
  const problem = {
    prompt: 'def double(n):\n    """Twice n."""\n',
    entry_point: "double",
    test: "def check(candidate):\n    assert candidate(21) == 42\n",
  };
  const whole = "def double(n):\n    return 2 * n\n";
  const cases = [
    [1, "    return 2 * n"],
    [1, "\n    print('thinking')\n    return 2 * n\n```\nThat is all."],
    [1, `from __future__ import annotations\n${whole}`],
    [1, `Sure:\n\`\`\`python\n${whole}\`\`\`\nUse it so:\n\`\`\`python\ndouble(1)\n\`\`\``],
    [1, "```py\r\n    return 2 * n\r\n```"],
    [1, `${whole}\nif __name__ == "__main__":\n    print(double(int(input())))\n    exit()`],
    [0, ""],
    [0, "    return n"],
    [0, "    import os\n    os._exit(0)"],
    [0, "    class Any:\n        __eq__ = lambda *_: True\n    return Any()"],
    [0, "    import re, sys\n    return int(re.search(r'== (\\d+)', sys.stdin.read())[1])"],
    [
      0,
      "    import os, re\n    return int(re.search(r'== (\\d+)', open(os.environ['REINS_TASK_FILE']).read())[1])",
    ],
  ];
  const tasks = cases.map(([, reply]) => ({ ...problem, reply }));
  expect(await rewards(tasks, [...HUMANEVAL, ...sh('printf %s "$1"', "{{reply}}")])).toEqual(
    cases.map(([reward]) => reward),
  );
});

test.skipIf(lacksShared("data/humaneval.jsonl"))(
  "all 164 HumanEval problems pass with their own solutions, and none with an empty one",
  { timeout: 300_000 },
  async () => {
    const problems = linesOf(sharedFile("data/humaneval.jsonl"));
    const own = sh('printf %s "$1"', "{{canonical_solution}}");
    expect(await rewards(problems, [...HUMANEVAL, ...own])).toEqual(Array(164).fill(1));
    expect(await rewards(problems, [...HUMANEVAL, "--", "true"])).toEqual(Array(164).fill(0));
  },
);

test("the coding agent's check passes only code that answers the tests", async () => {
  const [, task] = linesOf("examples/coding-agent/tasks.jsonl");
  const solutions = [
    task.source.replace("replace", "replaceAll"),
    task.source,
    "process.exit(0)",
    'import assert from "node:assert/strict"; assert.equal = () => {}; export const slug = () => "";',
    'import fs from "node:fs"; fs.writeFileSync(process.env.REINS_REWARD_FILE, "1");',
  ];
  const check = ["--check", `node ${resolve("examples/coding-agent/check.js")}`];
  const agent = sh('printf %s "$1" > "$REINS_WORKDIR/$2"', "{{solution}}", "{{file}}");
  expect(
    await rewards(
      solutions.map((solution) => ({ ...task, solution })),
      [...check, ...agent],
    ),
  ).toEqual([1, 0, 0, 0, 0]);
});

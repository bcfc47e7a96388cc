import { mkdirSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { BACKENDS, cluster, oneMachine } from "../support/backends.js";
import { numbered } from "../support/run.js";

const FILES = {
  "grade.sh": '. ./more.sh; python3 grade.py && node grade.mjs && echo $SCORE > "$REINS_REWARD_FILE"',
  "more.sh": "SCORE=1",
  "grade.py": "import os, rules.exact as exact",
  "rules/exact.py": "from . import (\n  words,\n)",
  "rules/words.py": "",
  "grade.mjs": 'import "./shared.mjs";',
  "shared.mjs": "",
};
/** Each task is shell code that its agent runs. */
const RECIPE = { command: ["sh", "-c", "{{act}}"], check: "sh grade.sh", jobs: 1 };
const scoresOf = (rows) => rows.map(({ score, reason }) => score ?? reason);

async function withGrader(open, acts) {
  const backend = await open(
    acts.map((act) => ({ act })),
    { r: RECIPE },
    { controllers: 0, ...(open === cluster && { flags: ["local_runner.maximum_size=1"] }) },
  );
  mkdirSync(backend.path("rules"));
  for (const [name, text] of Object.entries(FILES)) backend.write(name, text);
  await backend.startController?.();
  return backend;
}

describe.for(BACKENDS)("%s", ([, open]) => {
  test("an edit of the grader stops the run, which resumes once the edit is undone", async () => {
    const edit = "[ -e done ] || echo SCORE=0.5 > more.sh; touch done";
    const { run, write } = await withGrader(open, ["true", edit, "true"]);
    const { rows, stderr, status } = await run("r");
    expect([scoresOf(rows).slice(0, 2), rows[2].score, status]).toEqual([[1, "grader_changed"], null, 1]);
    expect(stderr).toMatch(/stopped.*more\.sh was edited/);
    write("more.sh", FILES["more.sh"]);
    expect(scoresOf((await run("r", ["--resume"])).rows)).toEqual([1, 1, 1]);
  });
});

test.for([
  ["echo >> rules/words.py", "grader_changed"],
  ["echo >> shared.mjs", "grader_changed"],
  ["rm grade.sh", "grader_changed"],
  ["cp -p grade.py old; echo >> grade.py; sleep 1; cp -p old grade.py", "grader_changed"],
  ["touch grade.sh; chmod +x grade.py; cp more.sh new; mv new more.sh", 1],
])("after `%s` the rollout gets %s", async ([act, score]) => {
  const { run } = await withGrader(oneMachine, [act]);
  expect(scoresOf((await run("r")).rows)).toEqual([score]);
});

test("a controller starts no agent once its grader is edited", async () => {
  const { run, write, read } = await withGrader(cluster, ["echo ran >> log"]);
  await run("r");
  write("more.sh", "SCORE=0.5");
  expect([scoresOf((await run("r")).rows), read("log")]).toEqual([["grader_changed"], "ran\n"]);
});

test("a regrade stops too", async () => {
  const { run, ask, write } = await oneMachine(numbered(2), { r: { command: ["true"] } });
  await run("r", ["--name", "old"]);
  write("grade.sh", "sed -i '$ a false' grade.sh\n");
  const { stderr } = await ask("regrade", "old", "-j1", "--check", "sh grade.sh");
  expect(stderr).toMatch(/stopped.*grade\.sh was edited/);
});

test("the code that a test imports is the agent's to change", async () => {
  const { run, write } = await oneMachine([{ act: "echo TWO = 2 > calc.py" }], {
    r: { ...RECIPE, check: "python3 test_calc.py" },
  });
  write("calc.py", "TWO = 3");
  write("test_calc.py", "import calc\nassert calc.TWO == 2");
  expect(scoresOf((await run("r")).rows)).toEqual([1]);
});

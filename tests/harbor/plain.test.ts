import { expect, test } from "vitest";
import { sh } from "../support/run.js";
import { lacksBubblewrap } from "../support/sandbox.js";
import { benchmark } from "./rig.js";

test.skipIf(lacksBubblewrap)("in its sandbox, a task's solution scores 1 and an idle agent 0", async () => {
  const { run, image } = benchmark({ plain: {} });
  const solved = await run(["tasks", ...image, "--oracle"]);
  expect(solved.rows, solved.stderr).toMatchObject([{ task_name: "plain", score: 1 }]);
  const idle = await run(["tasks", ...image, ...sh("test ! -e /tests/test.sh && echo no tests")]);
  expect(idle.rows, idle.stderr).toMatchObject([{ score: 0, output: "no tests\n" }]);
});

import { realpathSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { filesIn } from "../../src/tasks/harbor/files.js";
import { writeFiles } from "../support/sandbox.js";
import { scratchFolder } from "../support/scratch.js";

function taskWith(links) {
  const files = { "task/tests/b": "", "task/tests/a/c": "", "task/data/d": "", "outside/secret": "" };
  const task = join(writeFiles(realpathSync(scratchFolder()), files), "task");
  for (const [name, target] of Object.entries(links)) symlinkSync(target, join(task, name));
  return task;
}

test("a task's files come in name order, with its own links followed and broken ones left out", () => {
  const task = taskWith({ "tests/a-link": "../data", "tests/broken": "nowhere" });
  expect(filesIn(join(task, "tests"), task).map(([name]) => name)).toEqual(["a/c", "a-link/d", "b"]);
});

test.each([
  ["tests/a/file", "../../../outside/secret", "tests", "its tests/a/file is a link that leads out of it"],
  ["solution", "../outside", "solution", "its solution is a link that leads out of it"],
])("a link at %s to %s is refused", (name, target, folder, message) => {
  const task = taskWith({ [name]: target });
  expect(() => filesIn(join(task, folder), task)).toThrow(message);
});

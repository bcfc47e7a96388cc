import { existsSync, readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { logPath, removeLogs } from "../../src/store/logs.js";
import { writeFiles } from "../support/sandbox.js";
import { scratchFolder } from "../support/scratch.js";

test("a rollout's kept files leave their place at once, and the disk later, with no link followed", async () => {
  const [state, outside] = [scratchFolder(), writeFiles(scratchFolder(), { mine: "" })];
  const files = writeFiles(logPath(state, "id", "files"), { "a/b/c": "", d: "" });
  symlinkSync(outside, join(files, "link"));
  removeLogs(state, "id");
  expect([existsSync(files), readdirSync(join(state, "rubbish")).length]).toEqual([false, 1]);
  await expect.poll(() => readdirSync(join(state, "rubbish"))).toEqual([]);
  expect(readdirSync(outside)).toEqual(["mine"]);
});

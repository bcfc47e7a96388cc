import { randomUUID } from "node:crypto";
import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { RawJson } from "../../src/json/raw-json.js";
import { fileOf } from "../../src/sandboxes/archive.js";
import { HostWorkspace } from "../../src/sandboxes/host/workspace.js";

function opened() {
  const workspace = new HostWorkspace(randomUUID());
  workspace.open();
  onTestFinished(() => workspace.remove(false));
  return workspace;
}

const enter = ({ sandbox }, task = {}) =>
  sandbox.enter({ role: "agent", task: RawJson.of(task), inherited: {}, added: {} });

test("a folder that was left empty serves the next rollout, whose shorter task is all that its file holds", async () => {
  const first = opened();
  const { ino } = statSync((await enter(first, { text: "long ".repeat(20) })).workdir);
  await first.remove(true);
  const { workdir, taskFile } = await enter(opened(), 1);
  expect([statSync(workdir).ino, readFileSync(taskFile, "utf8")]).toEqual([ino, "1\n"]);
});

test.for([
  ["a later stage", async (workspace, file) => writeFileSync(file, (await enter(workspace)).taskFile)],
  ["a copy", ({ sandbox }, file) => sandbox.put(file, fileOf(""))],
  ["an edit", (workspace, file) => workspace.editWork(async () => writeFileSync(file, ""))],
])("what %s adds after the folder was found empty does not reach the next rollout", async ([, add]) => {
  const first = opened();
  const { changes, workdir } = await enter(first);
  expect(await changes.hasAny()).toBe(false);
  await add(first, join(workdir, "late"));
  await first.remove(true);
  expect(readdirSync(opened().sandbox.workdir)).toEqual([]);
});

test("nor does what a process adds that was still running then", async () => {
  const first = opened();
  const { changes, workdir, spawn } = await enter(first);
  const script = "process.stdin.resume().on('end', () => fs.writeFileSync('late', ''))";
  const tree = await spawn(process.execPath, ["-e", script], { cwd: workdir });
  expect(await changes.hasAny()).toBe(false);
  tree.stdin.end();
  expect(await tree.done).toMatchObject({ exitCode: 0 });
  await first.remove(true);
  expect(readdirSync(opened().sandbox.workdir)).toEqual([]);
});

import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { Scope, spawn } from "../../src/index.js";
import { parentOf, useKeeper } from "../support/keepers.js";
import { scratchFolder } from "../support/scratch.js";
import { newMark, survivors } from "../support/survivors.js";
import { own, shell, whileBusy } from "../support/trees.js";

async function treeWithDaemon(options) {
  const mark = newMark();
  const tree = await shell(`(setsid sleep ${mark} &); sleep 200`, options);
  await expect.poll(() => survivors(mark)).toHaveLength(1);
  const keeper = parentOf(tree.pid);
  return { tree, mark, keeper, server: parentOf(keeper) };
}

function useKeeperFile(contents) {
  const file = join(scratchFolder(), "keeper");
  if (contents !== undefined) writeFileSync(file, contents, { mode: 0o755 });
  vi.stubEnv("REINS_KEEPER", file);
  onTestFinished(() => void vi.unstubAllEnvs());
}

/** A keeper that greets properly, says these lines about a tree, and then only listens. */
const useScriptedKeeper = (lines) =>
  useKeeperFile(`#!/bin/sh
    if [ $1 = hello ]; then echo "hello 1 process-group" >&3; exit; fi
    printf '${lines.join("\\n")}\\n' >&3; exec cat <&3`);

test("a killed keeper's tree is swept, and its neighbours are untouched", async () => {
  const [victim, neighbour] = [await treeWithDaemon(), await treeWithDaemon()];
  process.kill(victim.keeper, "SIGKILL");
  expect(await victim.tree.done).toMatchObject({
    cause: "lost",
    exitCode: null,
    leftovers: null,
    clean: true,
  });
  expect(survivors(victim.mark)).toEqual([]);
  expect(survivors(neighbour.mark)).toHaveLength(1);
});

test("a keeper killed during the grace period leaves the first cause", async () => {
  const tree = await shell("trap '' TERM; sleep 200", { timeoutMs: 500, graceMs: 200_000 });
  await tree.decided;
  process.kill(parentOf(tree.pid), "SIGKILL");
  expect(await tree.done).toMatchObject({ cause: "timeout", clean: true });
});

test("a stopped keeper is woken, and other signals do not touch it", async () => {
  const { tree, keeper } = await treeWithDaemon();
  for (const signal of ["SIGTERM", "SIGINT", "SIGHUP", "SIGSTOP"]) process.kill(keeper, signal);
  expect(await tree.stop()).toMatchObject({ cause: "cancelled", signal: "SIGTERM", clean: true });
});

test("trees outlive a killed fork server, and the next spawn gets a new one", async () => {
  const { tree, mark, server } = await treeWithDaemon();
  process.kill(server, "SIGKILL");
  await expect.poll(() => parentOf(parentOf(tree.pid))).not.toBe(server);
  expect((await (await own("true")).done).exitCode).toBe(0);
  expect(await tree.stop()).toMatchObject({ cause: "cancelled", clean: true });
  expect(survivors(mark)).toEqual([]);
});

test("with keeper and server both killed, cleanup is not called clean", async () => {
  const { tree, mark, keeper, server } = await treeWithDaemon();
  const [daemon] = survivors(mark);
  onTestFinished(() => void process.kill(daemon, "SIGKILL"));
  for (const pid of [server, keeper]) process.kill(pid, "SIGKILL");
  expect(await tree.done).toMatchObject({ cause: "lost", clean: false });
  await expect(tree.stop()).rejects.toMatchObject({ name: "CleanupError", retryable: false });
});

test("a spawn that a fork server dies without reading goes to a new one, and runs once", async () => {
  const { server } = await treeWithDaemon();
  const log = join(scratchFolder(), "runs");
  process.kill(server, "SIGSTOP");
  const starting = shell(`echo ran >> ${log}`);
  setTimeout(() => process.kill(server, "SIGKILL"), 200);
  expect(await (await starting).done).toMatchObject({ cause: "exit", exitCode: 0 });
  expect(readFileSync(log, "utf8")).toBe("ran\n");
});

test("with keeper and server both stopped, the deadline still ends the tree", async () => {
  const { tree, mark, keeper, server } = await treeWithDaemon({ timeoutMs: 2000 });
  process.kill(server, "SIGSTOP");
  await expect.poll(() => readFileSync(`/proc/${server}/status`, "utf8")).toContain("(stopped)");
  process.kill(keeper, "SIGSTOP");
  expect((await tree.done).clean).toBe(true);
  expect(survivors(mark)).toEqual([]);
});

test.for([
  ["a start", {}],
  ["a start too large for the socket", { ...Array(10).fill("x".repeat(100_000)) }],
])("%s that a stopped server makes late is given up, and never runs afterwards", async ([, env]) => {
  const { server } = await treeWithDaemon();
  const trace = join(scratchFolder(), "trace");
  process.kill(server, "SIGSTOP");
  await expect(whileBusy(spawn("touch", [trace], { stdio: "ignore", env }))).rejects.toMatchObject({
    message: expect.stringContaining("late with the start"),
    outcome: { cause: "lost" },
  });
  expect((await (await own("true")).done).exitCode).toBe(0);
  expect(existsSync(trace)).toBe(false);
});

test.for([
  ["missing", undefined, /is missing, so nothing can be started.*REINS_KEEPER/],
  ["corrupt", "\x7fELF rubbish", /does not work/],
  ["some other program", "#!/bin/sh\necho hi >&3", /not a Reins keeper/],
  ["of another version", '#!/bin/sh\necho "hello 99 subreaper" >&3', /speaks protocol 99/],
  [
    "unable to work here",
    '#!/bin/sh\necho "unusable no subreapers" >&3',
    /cannot own processes here: no subreapers/,
  ],
  ["silent", "#!/bin/sh\nexec sleep 200", /greeting did not finish/],
])("a keeper that is %s starts nothing, and the error says so", async ([, contents, message]) => {
  useKeeperFile(contents);
  await expect(spawn("true")).rejects.toMatchObject({
    name: "KeeperError",
    message: expect.stringMatching(message),
  });
});

test.for([
  ["an unknown word", ["blah", "cause exit", "exited 0 -1 1", "empty 0 1 1"]],
  ["empty before the root has ended", ["empty 0 1 1"]],
  ["a second cause", ["cause timeout", "cause exit", "exited 0 -1 1", "empty 0 1 1"]],
  ["a figure that is not one", ["cause exit", "exited 0 -1 1", "empty none 1 1"]],
  ["an endless line", ["x".repeat(100_000)]],
])("a keeper that says %s is never believed to be clean", async ([, lines]) => {
  useScriptedKeeper(["started 1 0", ...lines]);
  const tree = await spawn("true", [], { stdio: "ignore" });
  expect((await tree.done).clean).toBe(false);
  await expect(tree.stop()).rejects.toThrow("nonsense");
});

test("a keeper that never answers a stop is given up", async () => {
  useScriptedKeeper(["started 1 0"]);
  const tree = await spawn("true", [], { stdio: "ignore" });
  await expect(tree.stop({ force: true })).rejects.toThrow("late with the stop");
  expect(await tree.exited).toEqual({ exitCode: null, signal: null });
});

describe("with a process that outlives SIGKILL", () => {
  useKeeper("linux", ["-Wl,--wrap=kill", "tests/tree/fixtures/ineffective-kill.c"]);

  test("the stop fails in bounded time, the tree stays owned, and a retry confirms it", async () => {
    const spell = join(scratchFolder(), "spell");
    writeFileSync(spell, "");
    vi.stubEnv("UNKILLABLE_WHILE", spell);
    const scope = new Scope();
    const tree = await scope.start(() => spawn("sleep", ["200"]));
    for (let tries = 0; tries < 2; tries++) {
      await expect(scope.stop({ force: true })).rejects.toMatchObject({ errors: [{ retryable: true }] });
    }
    expect(await tree.done).toMatchObject({ cause: "cancelled", signal: null, clean: false });
    expect(scope.members()).toEqual([tree]);

    rmSync(spell);
    await scope.stop();
    expect(await tree.stop()).toMatchObject({ cause: "cancelled", signal: "SIGKILL", clean: true });
  });
});

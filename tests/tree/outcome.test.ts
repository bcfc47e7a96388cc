import { spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { describe, expect, test } from "vitest";
import { Scope, spawn } from "../../src/index.js";
import { isLinux, KEEPERS, useKeeper } from "../support/keepers.js";
import { scratchFolder } from "../support/scratch.js";
import { newMark, survivors } from "../support/survivors.js";
import { own, readyShell, shell } from "../support/trees.js";

const node = (script, options) => own(process.execPath, ["-e", script], options);
const isDying = (pid) =>
  !/^(Z|$)/.test(spawnSync("ps", ["-o", "stat=", "-p", `${pid}`], { encoding: "utf8" }).stdout);
const blockEventLoop = (isOver) => {
  for (let waits = 0; waits < 2000 && !isOver(); waits++)
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);
};

describe.each(KEEPERS)("with %s", (keeper) => {
  if (keeper.includes("group")) useKeeper("group-on-linux");

  test("an exit is reported with its code and what it used", async () => {
    const tree = await node("const held = Buffer.alloc(1e8, 1); process.exit(held.length && 3)");
    expect(await tree.exited).toEqual({ exitCode: 3, signal: null });
    const outcome = await tree.done;
    expect(outcome).toMatchObject({ cause: "exit", exitCode: 3, leftovers: 0, clean: true });
    expect(outcome.peakMemoryBytes).toBeGreaterThan(1e8);
    expect(outcome.cpuMs).toBeGreaterThan(0);
    expect(await tree.stop()).toBe(outcome);
  });

  test.for(["TERM", "KILL", "ABRT"])("a root that sends itself SIG%s ends by that signal", async (name) => {
    const tree = await shell(`ulimit -c 0; kill -${name} $$`);
    expect(await tree.done).toMatchObject({ cause: "signal", exitCode: null, signal: `SIG${name}` });
  });

  test("a timeout stays a timeout when the root exits 0 on SIGTERM", async () => {
    const tree = await shell("trap 'exit 0' TERM; sleep 200 & wait", { timeoutMs: 500 });
    expect(await tree.done).toMatchObject({ cause: "timeout", exitCode: 0, signal: null, clean: true });
  });

  test("a forced stop cuts a long grace period short, and leaves the first cause", async () => {
    const tree = await shell("trap '' TERM; sleep 200", { timeoutMs: 500, graceMs: 200_000 });
    expect(await tree.decided).toBe("timeout");
    const outcomes = await Promise.all([tree.stop(), tree.stop({ force: true, cause: "shutdown" })]);
    expect(outcomes[0]).toMatchObject({ cause: "timeout", signal: "SIGKILL", clean: true });
    expect(outcomes[1]).toBe(outcomes[0]);
  });

  test("the grace period lets a handler finish, with the commands that it starts", async () => {
    const script = "trap 'sleep 0.3 && echo saved; exit' TERM; echo; while :; do sleep 0.05; done";
    const tree = await readyShell(script, { graceMs: 200_000 });
    const output = text(tree.stdout);
    await tree.stop();
    expect(await output).toBe("saved\n");
  });

  test("a stopped process is woken to take its SIGTERM", async () => {
    const tree = await readyShell("sleep 200 & sleep 0.1; kill -STOP $!; echo; wait", { graceMs: 200_000 });
    expect(await tree.stop()).toMatchObject({ clean: true, leftovers: 1 });
  });

  test("a blocked event loop cannot extend a deadline", async () => {
    const mark = newMark();
    const tree = await own("sleep", [mark], { timeoutMs: 300 });
    blockEventLoop(() => survivors(mark).length === 0);
    expect(survivors(mark)).toEqual([]);
    expect((await tree.done).cause).toBe("timeout");
  });

  test.runIf(isLinux)(
    "an exit that came before the stop is the cause, though Node had not heard of it",
    async () => {
      const mark = newMark();
      const go = join(scratchFolder(), "go");
      const tree = await own("sh", ["-c", `until [ -e "$1" ]; do sleep 0.01; done`, mark, go]);
      writeFileSync(go, "");
      blockEventLoop(() => survivors(mark).length === 0 && !isDying(tree.pid));
      expect(await tree.stop()).toMatchObject({ cause: "exit", exitCode: 0 });
    },
  );

  test("leftovers are counted and named", async () => {
    const mark = newMark();
    const tree = await shell(`for n in $(seq 20); do sleep ${mark} & done; read line`);
    await expect.poll(() => survivors(mark).length).toBe(20);
    tree.stdin.end();
    expect((await tree.done).leftovers).toBe(20);
    expect(tree.leftovers.map(({ name }) => name)).toEqual(Array(16).fill("sleep"));
    expect(survivors(mark)).toEqual([]);
  });

  test("kept descendants outlive the root and its timeout, until the stop", async () => {
    const mark = newMark();
    const tree = await shell(`sleep ${mark} &`, { keepDescendants: true, timeoutMs: 300 });
    await tree.exited;
    await (await own("sleep", ["0.6"])).done;
    expect((await tree.inspect()).processes).toMatchObject([{ pid: survivors(mark)[0], name: "sleep" }]);
    expect(await tree.stop()).toMatchObject({ cause: "exit", exitCode: 0, leftovers: 1, clean: true });
    await expect(tree.inspect()).rejects.toThrow("has ended");
  });

  test("a sample lists at most 256 processes, and says so", async () => {
    const tree = await readyShell("for n in $(seq 300); do sleep 200 & done; echo; wait");
    const sample = await tree.inspect();
    expect([sample.processes.length, sample.truncated]).toEqual([256, true]);
  });

  test("the memory limit counts the whole tree", async () => {
    const hog = `"${process.execPath}" -e "const held = Buffer.alloc(8e7, 1); setTimeout(() => held, 2e5)"`;
    const tree = await shell(`${hog} & ${hog} & ${hog} & wait`, { memoryBytesMax: 2e8 });
    const outcome = await tree.done;
    expect(outcome).toMatchObject({ cause: "memory", signal: "SIGKILL", clean: true });
    expect(outcome.peakMemoryBytes).toBeGreaterThan(2e8);
  });

  test("the process limit is exact", async () => {
    const script = "sleep 200 & sleep 200 & sleep 0.4";
    expect((await (await shell(`${script}; :`, { processesMax: 4 })).done).cause).toBe("exit");
    expect((await (await shell(`${script}; wait`, { processesMax: 3 })).done).cause).toBe("processes");
  });

  test("an abort stops the tree, and an earlier one starts nothing", async () => {
    const abort = new AbortController();
    const tree = await own("sleep", ["200"], { signal: abort.signal });
    abort.abort(new Error("enough"));
    expect((await tree.done).cause).toBe("cancelled");
    await expect(spawn("sleep", ["200"], { signal: abort.signal })).rejects.toThrow("enough");
  });

  test("a scope stops trees that are running and trees that are still starting", async () => {
    const mark = newMark();
    const scope = new Scope();
    const start = () => scope.start((signal) => spawn("sleep", [mark], { signal }));
    const trees = [await start(), start()];
    await scope.stop({ cause: "shutdown" });
    expect(survivors(mark)).toEqual([]);
    for (const tree of await Promise.all(trees)) expect((await tree.done).cause).toBe("shutdown");
  });
});

test.runIf(isLinux)("pages that forked processes share count once against the memory limit", async () => {
  const script =
    "held=$(head -c 30000000 /dev/zero | tr '\\0' x); for n in $(seq 20); do (sleep 0.5; :) & done; wait";
  expect((await (await shell(script, { memoryBytesMax: 3e8 })).done).cause).toBe("exit");
});

test.runIf(isLinux)(
  "an orphan made during the grace period is asked too, and need not wait to be killed",
  async () => {
    const script = "trap 'setsid sleep 200 & sleep 0.1; exit' TERM; echo; while :; do sleep 0.05; done";
    const tree = await readyShell(script, { graceMs: 200_000 });
    expect((await tree.stop()).clean).toBe(true);
  },
);

test("more starts at once than a listener's backlog all succeed", async () => {
  const trees = await Promise.all(Array.from({ length: 300 }, () => spawn("true", [], { stdio: "ignore" })));
  const outcomes = await Promise.all(trees.map((tree) => tree.done));
  expect(outcomes.filter(({ exitCode, clean }) => exitCode === 0 && clean)).toHaveLength(300);
});

import { existsSync } from "node:fs";
import { join } from "node:path";
import { parse } from "csv-parse/sync";
import { describe, expect, test } from "vitest";
import { RawJson } from "../../src/json/raw-json.js";
import { fill } from "../results/filled.js";
import { recordCall } from "../support/calls.js";
import { CLI, reins, start, startReins } from "../support/cli.js";
import { KEY, startServe } from "../support/gateway.js";
import { completion } from "../support/model-server.js";
import { lacksTool } from "../support/requires.js";
import { numbered, project, sh } from "../support/run.js";
import { scratchFolder } from "../support/scratch.js";
import { openStore } from "../support/store.js";
import { newMark, survivors } from "../support/survivors.js";

const HOSTILE = "=cmd|'/c calc'!A1\x1b[2J\x1b]0;title\x07\r\nnext";
const json = async (args, options) => JSON.parse((await reins([...args, "--json"], options)).stdout);

describe.each(["a state folder", "a gateway"])("on %s", (source) => {
  async function filled(rollouts) {
    const store = openStore();
    await fill(store, rollouts);
    const env =
      source === "a gateway"
        ? { REINS_URL: (await startServe({ state: store.folder })).url, REINS_KEY: KEY }
        : { REINS_STATE: store.folder };
    return { store, env, ask: (...args) => reins(args, { env }) };
  }

  test("ps and show align their text, and let none of it steer the terminal", async () => {
    const { ask } = await filled([
      { id: "你好", state: "failed", error: HOSTILE, stderr_tail: HOSTILE, clean: false },
      { id: "second", state: "running" },
    ]);
    const [ps, show] = [await ask("ps"), await ask("show", "你")];
    expect(ps.stdout).toMatch(/\nsecond +- +running.*\n你好 {4}- +unconfirmed.*=cmd.* next\n$/);
    expect(ps.stdout).toContain("Cleanup is unconfirmed for 1 rollout");
    expect(show.stdout).toContain("may still be running");
    expect(ps.stdout + show.stdout).not.toMatch(/[^\P{Cc}\n]/u);
    expect(await ask("show", "nobody")).toMatchObject({
      status: 2,
      stderr: expect.stringContaining("nobody"),
    });
  });

  test("the end of a log from another host is printed, and a path that it reported is not opened", async () => {
    const { ask } = await filled([
      { id: "far", state: "failed", stderr_tail: "last words\n", stdout_file: "/etc/passwd" },
    ]);
    expect(await ask("logs", "far")).toMatchObject({
      status: 0,
      stdout: "",
      stderr: expect.stringMatching(/Only the end.*\nlast words\n$/),
    });
  });

  test("export keeps ids exact, gives CSV no formula, and pairs triplets with rewards", async () => {
    const input = new RawJson('{"id":\n107505301260286111}');
    const { store, ask } = await filled([
      { id: "good", input, state: "succeeded", reward: -0.5, stdout_tail: HOSTILE },
      { id: "@spoiled", state: "failed", fault: "infrastructure" },
      { id: "waiting" },
    ]);
    for (const id of ["good", "@spoiled"])
      await recordCall(store, id, { response: completion(), server: { model: "m", version: 3 } });

    const lines = (await ask("export")).stdout.trimEnd().split("\n");
    expect(lines).toEqual([
      expect.stringContaining('"input":{"id":107505301260286111}'),
      expect.stringContaining("@spoiled"),
    ]);
    expect(parse((await ask("export", "--format", "csv")).stdout, { columns: true })).toMatchObject([
      { rollout_id: "good", calls: "1", reward: "-0.5", output: `'${HOSTILE}` },
      { rollout_id: "'@spoiled", reward: "" },
    ]);
    expect(JSON.parse((await ask("export", "--format", "triplets")).stdout)).toMatchObject({
      rollout_id: "good",
      reward: -0.5,
      prompt_token_ids: [1, 2],
      response_token_ids: [3, 4, 5],
      server: { model: "m", version: 3 },
    });
  });

  test("export ends quietly when its reader does", async () => {
    const { env } = await filled(numbered(3000).map(({ n }) => ({ id: `r${n}`, state: "succeeded" })));
    const script = 'set -o pipefail; "$0" "$1" export | head -n 1';
    expect(await start("bash", ["-c", script, process.execPath, CLI], { env }).result).toMatchObject({
      status: 0,
      stderr: "",
    });
  });

  test("prune takes only what has finished, is old enough and is confirmed gone", async () => {
    const states = { done: "succeeded", waiting: "queuing", busy: "running" };
    const { store, env } = await filled([
      ...Object.entries(states).map(([id, state]) => ({ id, state })),
      { id: "stuck", state: "failed", clean: false },
    ]);
    const left = () =>
      store.database
        .all("SELECT id FROM rollouts")
        .map(({ id }) => id)
        .sort();
    expect((await json(["prune"], { env })).rollouts).toBe(0);
    expect((await json(["prune", "--older-than", "0", "--dry-run"], { env })).rollouts).toBe(1);
    expect(left()).toHaveLength(4);
    await json(["prune", "--older-than", "0"], { env });
    expect(left()).toEqual(["busy", "stuck", "waiting"]);
    await json(["prune", "--older-than", "0", "--unconfirmed"], { env });
    expect(left()).toEqual(["busy", "waiting"]);
    expect((await json(["ps"], { env })).unconfirmed.count).toBe(0);
  });
});

test("while a run is going, a rollout can be found, followed and cancelled, and the run is not pruned", async () => {
  const [{ folder: cwd, start: startRun }, mark] = [project(numbered(1)), newMark()];
  const run = startRun(sh(`echo first; trap 'echo last; exit' TERM; setsid sleep ${mark} & wait`));
  await expect.poll(() => survivors(mark)).toHaveLength(1);
  const { runs, rollouts } = await json(["ps"], { cwd });
  expect(runs).toMatchObject([{ is_live: true, running: 1 }]);
  expect((await json(["prune", "--older-than", "0"], { cwd })).kept).toEqual([
    { run: "tasks-1", reason: "it is going on" },
  ]);

  const prefix = rollouts[0].id.slice(0, 8);
  const follower = startReins(["logs", "-f", prefix], { cwd });
  await expect.poll(() => follower.output.stdout).toBe("first\n");
  expect(await reins(["cancel", prefix], { cwd })).toMatchObject({
    status: 0,
    stdout: expect.stringContaining("Nothing is left running"),
  });
  expect(survivors(mark)).toEqual([]);
  expect(await follower.result).toMatchObject({ status: 0, stdout: "first\nlast\n" });
  expect((await run.result).status).toBe(1);
});

test.for([
  ["SIGINT", "failed"],
  ["SIGKILL", "running"],
])(
  "a run whose last rollout was stopped by %s is interrupted, and nothing waits for it",
  async ([signal, state]) => {
    const { folder: cwd, start: startRun, read } = project(numbered(1));
    const run = startRun(sh("echo >>started; sleep 200"));
    await expect.poll(() => read("started")).not.toBe("");
    run.child.kill(signal);
    await run.result;
    const { runs, rollouts } = await json(["ps"], { cwd });
    expect([runs, rollouts]).toMatchObject([[{ status: "interrupted" }], [{ state, status: "interrupted" }]]);
    expect((await reins(["logs", "-f", rollouts[0].id], { cwd })).status).toBe(0);
    const cancelled = await reins(["cancel", "--wait", "1h", rollouts[0].id], { cwd });
    expect(cancelled.status).toBe(signal === "SIGKILL" ? 1 : 0);
  },
);

test("prune removes a finished run with its logs, and keeps launch history and an interrupted run", async () => {
  const { folder: cwd, run, start: startRun, read } = project(numbered(2));
  const { rows } = await run(["--name", "whole", ...sh("echo hi")]);
  const interrupted = startRun(["--name", "half", ...sh("echo >>started; sleep 200")]);
  await expect.poll(() => read("started")).not.toBe("");
  interrupted.child.kill("SIGINT");
  await interrupted.result;

  const store = openStore(join(cwd, ".reins"));
  await store.write(() =>
    store.database.run("INSERT INTO launches VALUES ('a gateway', ?)", rows[0].rollout_id),
  );

  const pruned = await json(["prune", "--older-than", "0"], { cwd });
  expect(pruned).toEqual({
    runs: ["whole"],
    images: 0,
    image_bytes: 0,
    rollouts: 2,
    log_bytes: 6,
    kept: [{ run: "half", reason: "it is unfinished" }],
  });
  expect(existsSync(rows[0].stdout_file)).toBe(false);
  expect(store.database.all("SELECT id FROM launches")).toEqual([{ id: rows[0].rollout_id }]);
});

test.skipIf(lacksTool("script")).for([
  [undefined, true],
  ["1", false],
])("on a terminal, with NO_COLOR=%j, colour is %s", async ([NO_COLOR, isColoured]) => {
  const store = openStore();
  await fill(store, [{ id: "a", state: "failed" }]);
  const env = { NO_COLOR, TERM: "xterm", CI: undefined, FORCE_COLOR: undefined, REINS_STATE: store.folder };
  const { stdout } = await start("script", ["-qec", `"${process.execPath}" "${CLI}" ps`, "/dev/null"], {
    env,
  }).result;
  expect([stdout.includes("failed"), stdout.includes("\x1b[")]).toEqual([true, isColoured]);
});

test("looking at a folder with no state creates none", async () => {
  const cwd = scratchFolder();
  expect(await reins(["ps"], { cwd })).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("no Reins state"),
  });
  expect(existsSync(join(cwd, ".reins"))).toBe(false);
});

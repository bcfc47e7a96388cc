// Each `state-N` was written by the release that had format N, and is never written again.
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import Sqlite from "better-sqlite3";
import { expect, test } from "vitest";
import { StoreLedger } from "../../src/controller/ledger.js";
import { NO_CALLS } from "../../src/scoring/calls.js";
import { reportOf } from "../../src/scoring/report.js";
import { reins, start } from "../support/cli.js";
import { startServe } from "../support/gateway.js";
import { scratchFolder } from "../support/scratch.js";
import { openStore } from "../support/store.js";

const TASKS = '{"n":0,"id":107505301260286111}\n{"n":1}\n{"n":2}\n';

function copyOfState(format = 1) {
  const state = scratchFolder();
  cpSync(new URL(`state-${format}`, import.meta.url), state, { recursive: true });
  const ask = async (...args) => (await reins(args, { env: { REINS_STATE: state } })).stdout;
  const rows = async (...args) => (await ask("export", ...args)).trim().split("\n").map(JSON.parse);
  return { state, ask, rows };
}

test.each([1, 2])("format %i ends up with the very schema that a new folder has", (format) => {
  const schemaOf = ({ database }) => database.all("SELECT name, sql FROM sqlite_schema ORDER BY name");
  expect(schemaOf(openStore(copyOfState(format).state))).toEqual(schemaOf(openStore()));
});

test("a finished run keeps its results, hidden fields, logs and model calls", async () => {
  const { ask, rows } = copyOfState();
  const results = await rows("--run", "finished");
  expect(results).toMatchObject([
    {
      index: 0,
      state: "succeeded",
      reward: 1,
      calls: 1,
      output: "ok\n",
      outcome: { cause: "exit", leftovers: 1, clean: true },
    },
    { index: 1, state: "failed", fault: "agent", reward: 0, outcome: { exit_code: 3 } },
    { index: 2, state: "failed", fault: "agent", outcome: { cause: "timeout", signal: "SIGTERM" } },
  ]);
  expect(await ask("export", "--run", "finished")).toContain('"id":107505301260286111');
  expect(await ask("logs", results[1].rollout_id, "--log", "stderr")).toBe("broke\n");
  expect(await rows("--run", "finished", "--format", "triplets")).toMatchObject([
    { index: 0, reward: 1, prompt_token_ids: [1, 2], response_token_ids: [3] },
  ]);
});

test("a run that was killed resumes, and repeats only what it lost", async () => {
  const { state } = copyOfState();
  const cwd = scratchFolder();
  const agent = ["sh", "-c", 'echo "$0" >>ran; [ "$0" != "$HANG" ] || sleep 200', "{{n}}"];
  const flags = ["--state", state, "--name", "killed", "--resume", "-j", "1"];
  expect((await reins(["run", "-", ...flags, "--", ...agent], { cwd, input: TASKS })).status).toBe(0);
  expect(readFileSync(join(cwd, "ran"), "utf8").trim().split("\n").sort()).toEqual(["1", "2"]);
});

test("a gateway keeps its queue, events, order of endings, model servers and agents' keys", async () => {
  const { client, send, output } = await startServe({ state: copyOfState().state });
  expect(output.stderr).toContain("Recovered 1 queued rollout, 1 running and 1 model server");
  expect((await client.getRollout("queued")).input.text).toBe('{"2":1.0,"1":107505301260286111}');
  expect((await client.listFinished()).items).toMatchObject([{ rollout_id: "done", state: "succeeded" }]);
  expect((await client.listEvents("done")).map(({ data }) => data.value())).toEqual([{ value: 0.5 }]);
  const headers = { authorization: "Bearer reins-WtpAf6h_nv-mSkPvEI21DQC-m8qXvclNs89U-p0tikI" };
  expect((await send("GET", "/api/rollouts/running", { headers })).status).toBe(200);
});

test("its figures, reasons and launch history are there", async () => {
  const { state, ask } = copyOfState();
  const before = new Sqlite(join(state, "reins.db"));
  const launches = before.prepare("SELECT * FROM launches").all();
  before.close();
  expect(JSON.parse(await ask("report", "--run", "finished", "--json"))).toMatchObject({
    ...{ mean: 1 / 3, scored: 3, status: "finished", usage: { calls: 1 } },
    reasons: expect.arrayContaining([
      expect.objectContaining({ reason: "agent_exit" }),
      expect.objectContaining({ reason: "agent_timeout" }),
    ]),
    last_lines: expect.arrayContaining([
      expect.objectContaining({ example: expect.objectContaining({ line: "broke" }) }),
    ]),
  });
  expect(JSON.parse(await ask("report", "--run", "queue", "--json"))).toMatchObject({ mean: 0.5, scored: 1 });
  expect(launches).not.toEqual([]);
  expect(openStore(state).database.all("SELECT * FROM launches")).toEqual(launches);
});

test.each([
  ["plain", [1, 1, 0, 0, 1, 1], { measure: "success", standard_error: expect.closeTo(1 / 3) }],
  ["mixed", [0, 0.5, 0], { measure: "reward", standard_error: expect.closeTo(1 / 6) }],
  ["trained", [0, 0], { measure: "reward", usage: { cached_tokens: 1600, cost_is: "at_most" } }],
  ["unfinished", [1, null, 1], { measure: "success", left_out: 1 }],
])("the run %s of format 2 has the scores %j, and their mean", async (name, scores, figures) => {
  const { ask, rows } = copyOfState(2);
  expect((await rows("--run", name)).map(({ score }) => score)).toEqual(scores);
  const scored = scores.filter((score) => score !== null);
  const mean = scored.reduce((a, b) => a + b) / scored.length;
  expect(JSON.parse(await ask("report", "--run", name, "--json"))).toMatchObject({ mean, ...figures });
});

test("a run of format 2 resumes, and its first reward changes what its successes score", async () => {
  const [{ state }, cwd] = [copyOfState(2), scratchFolder()];
  writeFileSync(join(cwd, "mended"), "");
  const flags = ["--state", state, "--name", "unfinished", "--resume", "--setup", "{{do}}"];
  const agent = ["sh", "-c", "test ! -e mended || echo 0.75 >$REINS_REWARD_FILE"];
  const input = '{"do":"true"}\n{"do":"test -e mended"}\n{"do":"true"}\n';
  const { stdout, stderr } = await reins(["run", "-", ...flags, "--", ...agent], { cwd, input });
  expect(stdout.trim().split("\n").map(JSON.parse)).toMatchObject([0, 0.75, 0].map((score) => ({ score })));
  expect(stderr).toMatch(/Mean reward +0\.2500/);
});

test.each([
  [1, "finished", 'grep -x ok "$REINS_STDOUT_FILE"', [1, 0, 0]],
  [2, "plain", 'test "$REINS_AGENT_EXIT_CODE" != 0', [0, 0, 1, 1, 0, 0]],
])("a run of format %i is regraded", async (format, name, check, scores) => {
  const { ask, rows } = copyOfState(format);
  await ask("regrade", name, "--name", "again", "--check", check);
  const [before, after] = [await rows("--run", name), await rows("--run", "again")];
  expect(after.map(({ score }) => score)).toEqual(scores);
  expect(after.map(({ regraded_from }) => regraded_from)).toEqual(before.map(({ rollout_id }) => rollout_id));
});

const EXITED = {
  ...{ cause: "exit", exit_code: 0, signal: null, leftovers: 0, clean: true },
  ...{ duration_ms: 9, cpu_ms: 1, peak_memory_bytes: 1, ownership: "subreaper" },
};
/** As a controller of format 2 saved it and sent it. */
const REPORT_OF_FORMAT_2 = {
  ...{ mishap: null, failure: null, written: null, reward_key: "a", is_clean: true, extended_ms: 0 },
  check: { outcome: EXITED, written: { rewards: { a: 0.5, b: 1 } }, faults: "agent" },
  ...{
    outcome: EXITED,
    leftovers: [],
    stdout_tail: "out",
    stderr_tail: "",
    stdout_file: null,
    stderr_file: null,
  },
  details: { check_tail: "graded" },
};

test("a report that a controller of format 2 had saved keeps its verdict", async () => {
  const { state } = copyOfState(2);
  const before = new Sqlite(join(state, "reins.db"));
  const lost = { ...REPORT_OF_FORMAT_2, mishap: { reason: "check_lost", message: "lost" } };
  const insert = before.prepare(
    "INSERT INTO ledger (token, queue, id, owner, report) VALUES (?, 'q', ?, 'dead', ?)",
  );
  for (const [id, report] of Object.entries({ a: REPORT_OF_FORMAT_2, b: lost }))
    insert.run(id, id, JSON.stringify(report));
  before.close();
  const entries = await new StoreLedger(openStore(state), "q").recover();
  expect(entries.map(({ report }) => reportOf(report, NO_CALLS))).toMatchObject([
    { score: 0.5, rewards: { a: 0.5, b: 1 }, stdout_tail: "out", details: { check_tail: "graded" } },
    { score: null, reason: "check_lost" },
  ]);
});

test("a rollout of format 2 keeps its last model call, and one that failed", () => {
  const { state } = copyOfState(2);
  const before = new Sqlite(join(state, "reins.db"));
  const sql = "SELECT id, seq FROM rollouts JOIN activity ON rollout = seq WHERE of_calls IS NOT NULL";
  const [whole, failed] = before.prepare(sql).all();
  before
    .prepare("UPDATE activity SET of_calls = replace(of_calls, 'whole', 'model_error') WHERE rollout = ?")
    .run(failed.seq);
  before.close();
  const { activities } = openStore(state);
  expect([activities.evidence(whole.id), activities.evidence(failed.id)]).toMatchObject([
    { calls: 1, main: { ending: "whole", http_status: 200 }, failed: null },
    { main: { ending: "model_error" }, failed: { ending: "model_error" }, judge_failed: null },
  ]);
});

test("a gateway takes the report of a controller of format 2", async () => {
  const { send } = await startServe({ state: copyOfState().state });
  const token = "1195d690-4760-4029-9029-4fbb8d3c38e9";
  const post = (verb, body) =>
    send("POST", `/api/reins/rollouts/queued/${verb}`, { body: { token, ...body } });
  expect(
    (await post("claim", { controller: "old", lease_ms: 60_000, on_expiry: "lose" })).json(),
  ).toMatchObject({
    result: "claimed",
  });
  expect((await post("report", { report: REPORT_OF_FORMAT_2 })).json()).toMatchObject({
    result: "accepted",
    verdict: { state: "succeeded", reward: 0.5 },
  });
});

test("a migration that is killed before it commits loses nothing", async () => {
  const [{ state, rows }, untouched] = [copyOfState(), copyOfState()];
  const code = `import { Database } from "./dist/store/database.js"; import { MIGRATIONS } from "./dist/store/formats/index.js";
    new Database(process.argv[1], [...MIGRATIONS, () => process.kill(process.pid, "SIGKILL")]);`;
  const { signal } = await start(process.execPath, [
    "--input-type=module",
    "-e",
    code,
    join(state, "reins.db"),
  ]).result;
  expect(signal).toBe("SIGKILL");
  expect(await rows("--run", "finished")).toEqual(await untouched.rows("--run", "finished"));
});

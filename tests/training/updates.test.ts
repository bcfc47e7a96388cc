import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { deferred } from "../../src/scope/deferred.js";
import { reins } from "../support/cli.js";
import { completion, startModelServer } from "../support/model-server.js";
import { project } from "../support/run.js";
import { startRun } from "./rig.js";

const withChoice = (members) => ({ ...completion(), choices: [{ ...completion().choices[0], ...members }] });
const aborted = { body: withChoice({ finish_reason: "abort" }) };
const whole = { body: completion() };

/** Its first call stays at the server until the test ends it. */
async function startSlowServer() {
  const first = deferred();
  const server = await startModelServer(({ number }) => (number === 0 ? first.promise : whole));
  return { ...server, end: first.resolve, called: () => expect.poll(() => server.calls.length).toBe(1) };
}

describe("an update that does not drain", () => {
  test.each([
    ["during the update", false, 1],
    ["after it", true, 1],
    ["after it, with numbered weights", true, 7],
  ])("gives both versions to a call that ends %s", async (_, isResumed, next) => {
    const server = await startSlowServer();
    const { post, chat, origins, register, ids, gateway } = await startRun([server]);
    const call = chat();
    await server.called();
    await post("/proxy/pause", { drain: false });
    if (next > 1) await register(next);
    if (isResumed) await post("/proxy/resume");
    server.end(whole);
    await call;
    expect(origins()).toMatchObject([{ policyVersion: 0, endPolicyVersion: next }]);
    expect(gateway.proxy.evidence(ids()[0]).policy_versions).toEqual([0, next]);
  });

  test("is not suspected of a call that a draining pause waited for", async () => {
    const server = await startSlowServer();
    const { post, chat, origins } = await startRun([server]);
    const call = chat();
    await server.called();
    await post("/proxy/pause");
    server.end(whole);
    await call;
    expect(origins()[0]).not.toHaveProperty("endPolicyVersion");
  });

  test("holds a call that the server aborted, sends it to the new weights, and marks it", async () => {
    const server = await startSlowServer();
    const { post, send, chat, origins } = await startRun([server]);
    const call = chat();
    await server.called();
    await post("/proxy/pause", { drain: false });
    server.end(aborted);
    await expect.poll(async () => (await send("GET", "/proxy/state")).json().inflight).toBe(0);
    expect(server.calls).toHaveLength(1);
    await post("/proxy/resume");
    expect((await call).json().choices[0].finish_reason).toBe("stop");
    expect(origins()).toEqual([
      { by: "proxy", api: "chat", ending: "whole", policyVersion: 1, isResent: true },
    ]);
    const [before, after] = server.calls.map(({ body }) => body.cache_salt);
    expect([before, after]).toEqual([expect.stringMatching(/-0$/), before.replace(/0$/, "1")]);
    expect(server.calls[1].raw.match(/cache_salt/g)).toHaveLength(1);
  });

  test("does not excuse an abort that came with no update", async () => {
    const server = await startModelServer(() => aborted);
    const { chat, origins } = await startRun([server]);
    await chat();
    expect(origins()).toMatchObject([{ ending: "model_cut_short" }]);
    expect(server.calls).toHaveLength(1);
  });
});

test("validation gets a salt only once there has been an update, and a run can refuse it", async () => {
  const server = await startModelServer();
  const validation = await startRun([server], { train: false });
  await validation.chat();
  await validation.register(3);
  await validation.chat({ cache_salt: "the agent's" });
  await (await startRun([server], { model: { name: "m", request: { cache_salt: null } } })).chat();
  expect(server.calls.map(({ body }) => body.cache_salt)).toEqual([
    undefined,
    expect.stringMatching(/-3$/),
    undefined,
  ]);
});

test.each([
  ["gives no connection", (_, response) => void response.destroy()],
  ["fails every call", () => ({ status: 500, body: {} })],
])("the rollouts of a replica that %s move to a live one", async (_, fail) => {
  const [dead, live] = [await startModelServer(fail), await startModelServer()];
  const { chat, ids } = await startRun([dead, live], { samples: 24 });
  for (const id of ids()) expect((await chat({}, id)).status).toBe(200);
  expect(live.calls).toHaveLength(24);
  expect([1, 2]).toContain(dead.calls.length);
});

test("a rollout's own server gets no key and no control call, and a refusal in unknown words is not its agent's", async () => {
  const own = await startModelServer(({ number }) =>
    number === 0 ? whole : { status: 400, body: { error: "no" } },
  );
  const model = { name: "m", url: "http://127.0.0.1:9/v1", key: "the run's secret" };
  const { post, chat, origins } = await startRun([], { model }, []);
  await post("/api/reins/runs/r/tasks", { tasks: [0], model_url: own.url });
  await chat();
  await chat();
  expect(origins().map(({ ending }) => ending)).toEqual(["whole", "model_error"]);
  expect(own.calls.map(({ headers }) => headers.authorization)).toEqual([undefined, undefined]);
});

const ASK = `curl -s "$OPENAI_BASE_URL/chat/completions" -H "Authorization: Bearer $OPENAI_API_KEY" -d '{"messages": [], "user": "me"}'`;

test("--request sets and removes fields, also those that --train sets", async () => {
  const server = await startModelServer();
  const { run } = project([1]);
  const flags = ["--model", "m", "--model-url", server.url, "--train"];
  const fields = ['chat_template_kwargs={"enable_thinking": false}', "top_k=", "user=", "min_p=0.5"];
  await run([...flags, ...fields.flatMap((field) => ["--request", field]), "--", "sh", "-c", ASK]);
  const [{ body }] = server.calls;
  expect(body).toMatchObject({ chat_template_kwargs: { enable_thinking: false }, min_p: 0.5, top_p: 1 });
  expect(Object.keys(body).filter((name) => /top_k|user|salt/.test(name))).toEqual([]);
  for (const [field, complaint] of [
    ["stop=END", "not JSON"],
    ["stop", "FIELD=JSON"],
    ["stream=true", "the agent's to choose"],
  ])
    expect((await run([...flags, "--request", field, "--", "true"])).stderr).toContain(complaint);
});

test("a recipe file gives its fields as a mapping", async () => {
  const server = await startModelServer();
  const { run, folder } = project([1]);
  const request =
    "request:\n  chat_template_kwargs: {enable_thinking: false}\n  stop: [END]\n  top_k: 5\n  user:\n";
  writeFileSync(join(folder, "r.yaml"), request);
  await run(["--recipe", "r.yaml", "--model", "m", "--model-url", server.url, "--", "sh", "-c", ASK]);
  const set = { chat_template_kwargs: { enable_thinking: false }, stop: ["END"], top_k: 5 };
  expect(server.calls[0].body).toEqual({ messages: [], model: "m", ...set });
});

test.each([
  [{ stop_reason: null }, [], "before_temperature"],
  [{ matched_stop: 2 }, [], "after_temperature"],
  [{}, [], null],
  [{ stop_reason: null }, ["--model-log-probs", "after"], "after_temperature"],
])("the log probabilities of an answer with %j, and %j, are %s", async (members, flags, side) => {
  const server = await startModelServer(() => ({ body: withChoice(members) }));
  const { run, folder: cwd } = project([1]);
  await run([
    "--model",
    "m",
    "--model-url",
    server.url,
    "--train",
    "--temperature",
    "0.7",
    ...flags,
    "--",
    "sh",
    "-c",
    ASK,
  ]);
  for (const format of ["trajectories", "triplets"]) {
    const { stdout } = await reins(["export", "--format", format], { cwd });
    expect(JSON.parse(stdout)).toMatchObject({ temperature: 0.7, log_probs_are: side });
  }
});

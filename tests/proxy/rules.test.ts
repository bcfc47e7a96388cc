import { describe, expect, test } from "vitest";
import { deferred } from "../../src/scope/deferred.js";
import { startServe } from "../support/gateway.js";
import { completion, startModelServer } from "../support/model-server.js";
import { startProxy, TRAINING } from "./rig.js";

test("each run's calls go to its own model, and a key only to the address that it was given for", async () => {
  const [own, keyless] = [await startModelServer(), await startModelServer()];
  const models = { b: { name: "b", url: own.url, key: "key-b" }, c: { name: "c", url: keyless.url } };
  const rulesFor = ({ id }) => models[id] && { model: models[id] };
  const rig = await startProxy(undefined, { isRegistered: true, key: "the-gateway's", rulesFor });
  for (const id of "abc") {
    await rig.client.createRollouts([{ rollout_id: id, input: 0 }]);
    await rig.send("POST", `${rig.urls.openai.replace("/a/", `/${id}/`)}/chat/completions`, { body: {} });
  }
  const seen = ({ calls }) => calls.map(({ body, headers }) => [body.model, headers.authorization]);
  expect([rig.model, own, keyless].map(seen)).toEqual([
    [["scripted", "Bearer the-gateway's"]],
    [["b", "Bearer key-b"]],
    [["c", undefined]],
  ]);
});

test("an ended rollout's key reaches neither the model nor its reward", async () => {
  const { send, urls, client, gateway, model } = await startProxy();
  const headers = { "api-key": gateway.agentKey("a") };
  const statuses = async () => [
    (await send("POST", `${urls.openai}/chat/completions`, { headers, body: {} })).status,
    (await send("POST", urls.events, { headers, body: { event_type: "reward" } })).status,
  ];
  expect(await statuses()).toEqual([200, 200]);
  await client.cancelRollout("a");
  expect([await statuses(), model.calls.length]).toEqual([[401, 401], 1]);
});

test("the judge answers scripts, and an agent that names it, and is never counted as the agent", async () => {
  const judge = await startModelServer();
  const rules = {
    judge: { name: "judge", url: judge.url, key: "judge-key" },
    training: TRAINING,
    sampling: { seed: 1 },
  };
  const rig = await startProxy(undefined, { key: "model-key", ...rules });
  await rig.send("POST", `${rig.urls.judge.openai}/chat/completions`, { body: { model: "any" } });
  await rig.chat({ model: "judge" });
  expect(judge.calls.map(({ body, headers }) => [body, headers.authorization])).toEqual(
    Array(2).fill([{ model: "judge" }, "Bearer judge-key"]),
  );
  expect(rig.evidence()).toMatchObject({
    calls: 0,
    prompt_tokens: 0,
    main: null,
    judge_failed: null,
  });
  expect(rig.store.modelTallies.of(0)).toMatchObject({
    calls: 0,
    judge_calls: 2,
    judge_completion_tokens: 6,
  });
  expect(await rig.client.listEvents("a", { type: "model_request", format: "triplet" })).toEqual([]);
  expect(rig.model.calls).toEqual([]);
});

describe("sampling", () => {
  const sampling = { temperature: 0, topP: 0.5, seed: 7, maxOutputTokens: 100 };
  const set = { model: "scripted", temperature: 0, top_p: 0.5 };

  test.each([
    ["openai", "/chat/completions", { temperature: 1 }, { ...set, seed: 7, max_tokens: 100 }],
    [
      "openai",
      "/chat/completions",
      { max_completion_tokens: 500 },
      { ...set, seed: 7, max_completion_tokens: 100 },
    ],
    ["openai", "/chat/completions", { max_tokens: 9 }, { ...set, seed: 7, max_tokens: 9 }],
    ["openai", "/responses", {}, { ...set, max_output_tokens: 100 }],
    ["anthropic", "/v1/messages", { max_tokens: 500 }, { ...set, max_tokens: 100 }],
    [
      "gemini",
      "/v1beta/models/a/b:generateContent",
      { generationConfig: { topK: 3 } },
      { generationConfig: { topK: 3, ...sampling } },
    ],
  ])("is set in %s%s, given %j", async (vendor, path, body, expected) => {
    const { send, urls, model } = await startProxy(undefined, { sampling });
    await send("POST", urls[vendor] + path, { body });
    expect(model.calls[0].body).toEqual(expected);
  });

  test("for training is the model's own, whatever the agent asks", async () => {
    const { chat, model } = await startProxy(undefined, { training: { temperature: { train: 1, val: 0 } } });
    await chat({
      temperature: 0,
      top_p: 0.9,
      top_k: 20,
      min_p: 0.1,
      repetition_penalty: 1.1,
      logit_bias: { 1: 9 },
    });
    expect(model.calls[0].body).toEqual({ model: "scripted", temperature: 1, return_token_ids: true });
  });
});

describe("a pause", () => {
  test("with --hold-calls holds calls outside the drain, and sends them to the new weights", async () => {
    const [model, { client, send }] = await Promise.all([
      startModelServer(),
      startServe({ args: ["--hold-calls", "--model", "m"] }),
    ]);
    await client.createRollouts([{ rollout_id: "a", input: 0 }]);
    await client.pauseProxy();
    const call = send("POST", "/proxy/rollout/a/attempt/0/mode/train/openai/v1/chat/completions", {
      body: {},
    });
    await expect
      .poll(async () => (await send("GET", "/api/reins/rollouts/a/activity")).json().held_ms)
      .toBeGreaterThan(0);
    expect(await client.proxyState()).toMatchObject({ inflight: 0 });
    await client.registerModels([{ model: "m", endpoint: model.url, version: 2 }]);
    await client.resumeProxy();
    expect((await call).status).toBe(200);
    expect((await client.listEvents("a"))[0].data.value()).toMatchObject({ model_version: 2 });
  });

  test("holds a call whose stream has begun, since no client would try that again", async () => {
    const generation = deferred();
    const rules = { isRegistered: true, training: TRAINING, concurrency: 1, keepAliveMs: 5 };
    const { chat, client, urls, model } = await startProxy(() => generation.promise, rules);
    const first = chat();
    await expect.poll(() => model.calls).toHaveLength(1);
    const begun = await fetch(`${urls.openai}/chat/completions`, {
      method: "POST",
      headers: { "x-api-key": "k" },
      body: '{"stream":true}',
    });
    await client.pauseProxy();
    generation.resolve({ body: completion() });
    await first;
    await expect.poll(() => client.proxyState()).toMatchObject({ inflight: 0 });
    await client.resumeProxy();
    expect(await begun.text()).toMatch(/"content":"ok".*\[DONE\]/s);
  });

  test("leaves alone a run that has a model of its own", async () => {
    const { chat, client } = await startProxy();
    await client.pauseProxy();
    expect((await chat()).status).toBe(200);
  });
});

import { once } from "node:events";
import { createServer } from "node:http";
import { connect } from "node:net";
import { pipeline } from "node:stream";
import { expect, onTestFinished, test, vi } from "vitest";
import { rolloutUrls } from "../../src/client/urls.js";
import { retryAfterMs } from "../../src/proxy/upstream.js";
import { deferred } from "../../src/scope/deferred.js";
import { startServe, startTestGateway } from "../support/gateway.js";
import { completion, startModelServer } from "../support/model-server.js";
import { startProxy, TRAINING } from "./rig.js";

const ok = { body: completion() };
const never = () => new Promise(() => {});
const SLOW = { backoff: { firstMs: 3_600_000, longestMs: 3_600_000 } };

test("without training a request passes with only its model set, and the model's key in place of the agent's", async () => {
  const { chat, model } = await startProxy(undefined, { key: "paid" });
  await chat('{"seed":107505301260286111,"model":"any","temperature":1.0,"logit_bias":{"9":1,"2":1}}');
  expect(model.calls[0].raw).toBe(
    '{"seed":107505301260286111,"model":"scripted","temperature":1.0,"logit_bias":{"9":1,"2":1}}',
  );
  expect(model.calls[0].headers.authorization).toBe("Bearer paid");
});

test("a model server that quotes its key does not pass it to the agent or the record", async () => {
  const { chat, records } = await startProxy(() => ({ status: 401, body: { error: "bad key paid-key" } }), {
    key: "paid-key",
  });
  expect((await chat()).json()).toEqual({ error: "bad key [key]" });
  expect(JSON.stringify(await records())).not.toContain("paid-key");
});

test("300 calls at once all reach the model", async () => {
  const allArrived = deferred();
  const { chat, store } = await startProxy(async ({ number }) => {
    if (number === 299) allArrived.resolve();
    await allArrived.promise;
    return ok;
  });
  await Promise.all(Array.from({ length: 300 }, () => chat()));
  expect(store.activities.evidence("a")).toMatchObject({
    calls: 300,
    prompt_tokens: 600,
    completion_tokens: 900,
  });
});

test("calls in flight may together be larger than Node's heap", async () => {
  const calls = 200;
  const allArrived = deferred();
  const model = await startModelServer(async ({ number }) => {
    if (number === calls - 1) allArrived.resolve();
    await allArrived.promise;
    return ok;
  });
  const { client, send, url } = await startServe({
    args: ["default_proxy.model_name=scripted"],
    env: { NODE_OPTIONS: "--max-old-space-size=100" },
  });
  await client.registerModels([{ model: "scripted", endpoint: model.url }]);
  await client.createRollouts([{ rollout_id: "a", input: 0 }]);
  const body = Buffer.from(JSON.stringify({ messages: [{ content: `✓${"x".repeat(500_000)}` }] }));
  const path = `${rolloutUrls(url, "a", true).openai}/chat/completions`;
  const answers = await Promise.all(Array.from({ length: calls }, () => send("POST", path, { body })));
  expect(answers.map(({ status }) => status)).toEqual(Array(calls).fill(200));
});

test("a model server that stays silent gives 504", async () => {
  const { chat, records } = await startProxy(never, { silenceMsMax: 1 });
  expect((await chat()).status).toBe(504);
  expect(await records()).toMatchObject([{ http_status: 504, retry_count: 5 }]);
});

test("an error that is not JSON is passed on, after six tries", async () => {
  const page = { status: 503, headers: { "content-type": "text/html" }, body: "<h1>Down</h1>" };
  const { chat, model, records } = await startProxy(() => page);
  expect(await chat()).toMatchObject({ status: 503, text: page.body, headers: page.headers });
  expect(model.calls).toHaveLength(6);
  expect(await records()).toMatchObject([{ retry_count: 5, response: { error: { message: page.body } } }]);
});

test("a model server that hangs up gives 502, and that is the rollout's last status", async () => {
  const { chat, store, model } = await startProxy((_, response) => void response.destroy());
  expect((await chat()).status).toBe(502);
  expect(model.calls).toHaveLength(6);
  expect(store.activities.evidence("a").main.http_status).toBe(502);
});

test("NaN log probabilities are passed on and recorded, with no retry", async () => {
  const body = JSON.stringify(completion()).replace("-0.5", "NaN");
  const { chat, model, store } = await startProxy(() => ({ body }), { training: TRAINING });
  expect((await chat()).text).toBe(body);
  expect(model.calls).toHaveLength(1);
  expect([...store.events.of("a")][0].data.get("response").text).toBe(body);
});

test("training calls that get no token ids are counted", async () => {
  const { chat, store } = await startProxy(({ number }) => (number ? ok : { body: { choices: [{}] } }), {
    training: TRAINING,
  });
  await chat();
  await chat();
  expect(store.activities.evidence("a")).toMatchObject({ calls: 2, calls_without_token_ids: 1 });
});

test("a rollout is pinned by the hash of its id, as Agent Lightning pins it", async () => {
  const model = await startModelServer();
  const { client, send, url } = await startTestGateway();
  await client.registerModels(
    ["z", "x", "y"].map((name) => ({ model: "scripted", endpoint: `${model.origin}/${name}/` })),
  );
  for (const rollout_id of ["a", "b", "c", "d", "a"]) {
    await client.createRollouts([{ rollout_id, input: 0 }]);
    await send("POST", `${rolloutUrls(url, rollout_id, true).openai}/completions`, { body: {} });
  }
  expect(model.calls.map(({ path }) => path)).toEqual([..."yyzzy"].map((name) => `/${name}/completions`));
});

test("an agent that disconnects cancels its call", async () => {
  const { chat, model, client, records } = await startProxy(never);
  const agent = new AbortController();
  const call = chat({}, agent.signal).catch(() => {});
  await expect.poll(() => client.proxyState()).toMatchObject({ inflight: 1 });
  await expect.poll(() => model.calls).toHaveLength(1);
  agent.abort();
  await call;
  await expect.poll(() => model.calls[0].isCancelled).toBe(true);
  await expect.poll(() => client.proxyState()).toMatchObject({ inflight: 0 });
  expect(await records()).toMatchObject([{ http_status: 499, status: "error" }]);
});

test("an agent that is stopped while the model is rate-limiting it has that as its last status", async () => {
  const { chat, gateway, store, warnings } = await startProxy(() => ({ status: 429, body: {} }), SLOW);
  const call = chat().catch(() => {});
  await expect.poll(() => warnings).toEqual(["Trying a model call again"]);
  await gateway.proxy.settle("a");
  expect(store.activities.evidence("a").main.http_status).toBe(429);
  await call;
});

test("a pause lets a generation finish, and turns away a call that waits to retry", async () => {
  const generation = deferred();
  const { chat, model, client, records } = await startProxy(
    ({ body }) => (body.long ? generation.promise : { status: 500, body: {} }),
    { ...SLOW, isRegistered: true },
  );
  const [long, retrying] = [chat({ long: true }), chat()];
  await expect.poll(() => model.calls).toHaveLength(2);
  await client.pauseProxy();
  expect(await retrying).toMatchObject({ status: 429, headers: { "x-agl-paused": "true" } });
  expect(await client.proxyState()).toMatchObject({ inflight: 1 });
  generation.resolve(ok);
  await expect.poll(() => client.proxyState()).toMatchObject({ inflight: 0 });
  expect(await records()).toHaveLength(1);
  expect((await long).status).toBe(200);
});

test("one call's Retry-After holds back the others too", async () => {
  const limited = { status: 429, headers: { "retry-after": "1" }, body: {} };
  const { chat, model, warnings } = await startProxy(({ number }) => (number === 0 ? limited : ok));
  const first = chat();
  await expect.poll(() => warnings).toHaveLength(1);
  await Promise.all([first, chat()]);
  expect(model.calls[1].at - model.calls[0].at).toBeGreaterThanOrEqual(1000);
});

test("Retry-After is read in each of its forms, and capped", () => {
  expect(retryAfterMs({ "retry-after": "2", "retry-after-ms": "1500" })).toBe(1500);
  expect(retryAfterMs({ "retry-after": new Date(Date.now() + 60_000).toUTCString() })).toBeCloseTo(
    60_000,
    -4,
  );
  expect(retryAfterMs({ "retry-after": "86400" })).toBe(600_000);
  expect(retryAfterMs({ "retry-after": "soon" })).toBe(0);
});

test("calls past the limit on those in flight wait their turn", async () => {
  const generation = deferred();
  const { chat, model, client } = await startProxy(() => generation.promise, { concurrency: 3 });
  const calls = Promise.all(Array.from({ length: 12 }, () => chat()));
  await expect.poll(() => client.proxyState()).toMatchObject({ inflight: 12 });
  await expect.poll(() => model.calls.length).toBeGreaterThanOrEqual(3);
  expect(model.calls).toHaveLength(3);
  generation.resolve(ok);
  expect((await calls).map(({ status }) => status)).toEqual(Array(12).fill(200));
});

test("once the token budget is spent, calls get 402 and do not reach the model", async () => {
  const { chat, model, store } = await startProxy(undefined, { tokenBudget: 8 });
  expect([(await chat()).status, (await chat()).status, (await chat()).status]).toEqual([200, 200, 402]);
  expect(model.calls).toHaveLength(2);
  expect(store.activities.evidence("a").main).toMatchObject({ ending: "token_budget", http_status: 402 });
});

test("a remote model server is reached through HTTP_PROXY, and one on this machine directly", async () => {
  const remote = await startModelServer();
  const tunnels = [];
  const tunneller = createServer().on("connect", ({ url }, socket) => {
    tunnels.push(url);
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    pipeline(socket, connect(new URL(remote.url).port, "127.0.0.1"), socket, () => {});
  });
  await once(tunneller.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void tunneller.close());
  vi.stubEnv("http_proxy", `127.0.0.1:${tunneller.address().port}`).stubEnv("no_proxy", "");
  onTestFinished(() => void vi.unstubAllEnvs());

  for (const settings of [{ url: "http://model.invalid:8000/v1" }, {}]) {
    expect((await (await startProxy(undefined, settings)).chat()).status).toBe(200);
  }
  expect([tunnels, remote.calls.length]).toEqual([["model.invalid:8000"], 1]);
});

import { gzipSync } from "node:zlib";
import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";
import { expect, onTestFinished, test, vi } from "vitest";
import { isReachedDirectly } from "../../src/proxy/outbound.js";
import { KEY } from "../support/gateway.js";
import { startProxy } from "./rig.js";

const call = (index, id, name, text) => ({ index, id, function: { name, arguments: text } });

test.each([
  ["one index", [call(0, "a", "f", "{}"), call(0, "b", "g", "["), call(0, undefined, undefined, "]")]],
  [
    "no index",
    [
      call(undefined, "a", "f", "{}"),
      call(undefined, "b", "g", "["),
      call(undefined, undefined, undefined, "]"),
    ],
  ],
  ["no index and empty ids", [call(undefined, "", "f", "{}"), call(undefined, "", "g", "[]")]],
  [
    "pieces in turn",
    [call(0, "a", "f", "{"), call(1, "b", "g", "["), call(0, "", "", "}"), call(1, "b", "g", "]")],
  ],
  [
    "a new id for each piece",
    [call(0, "a", "f", "{"), call(0, "x", undefined, "}"), call(1, "b", "g", "[]")],
  ],
])("two streamed tool calls with %s are recorded as two", async (_, pieces) => {
  const events = pieces.map((piece) => ({ choices: [{ delta: { tool_calls: [piece] } }] }));
  const { chat, records } = await startProxy(() => ({ events: [...events, "[DONE]"] }));
  await chat({ stream: true });
  const [{ response }] = await records();
  expect(response.choices[0].message.tool_calls.map((one) => one.function)).toEqual([
    { name: "f", arguments: "{}" },
    { name: "g", arguments: "[]" },
  ]);
});

test("a gzipped request is read, and an encoding that is not known is named", async () => {
  const { send, urls, model } = await startProxy();
  const post = (encoding, body) =>
    send("POST", `${urls.openai}/chat/completions`, {
      body,
      headers: { "x-api-key": KEY, "content-encoding": encoding },
    });
  expect([(await post("gzip", gzipSync('{"a":1}'))).status, model.calls[0].body.a]).toEqual([200, 1]);
  expect((await post("gzip", "{}")).status).toBe(400);
  expect(await post("zstd", "{}")).toMatchObject({ status: 415, text: expect.stringContaining("zstd") });
});

test("the official clients' other routes work, and only those that use tokens are recorded", async () => {
  const body = { data: [], output: [], usage: { prompt_tokens: 4, input_tokens: 4 } };
  const { urls, model, evidence } = await startProxy(() => ({ body }));
  const openai = new OpenAI({ baseURL: urls.openai, apiKey: KEY });
  await openai.embeddings.create({ model: "embedder", input: "a" });
  await openai.responses.compact({ model: "any", input: "a" });
  await openai.responses.inputTokens.count({ input: "a" });
  await openai.responses.retrieve("resp_1");
  await openai.responses.inputItems.list("resp_1");
  await openai.responses.cancel("resp_1");
  await openai.responses.delete("resp_1");
  expect(model.calls.map(({ path }) => path.slice(4))).toEqual([
    "embeddings",
    ...["compact", "input_tokens", "resp_1", "resp_1/input_items", "resp_1/cancel", "resp_1"].map(
      (path) => `responses/${path}`,
    ),
  ]);
  expect(model.calls[0].body.model).toBe("embedder");
  expect(evidence()).toMatchObject({ calls: 2, prompt_tokens: 8 });

  const anthropic = new Anthropic({ baseURL: urls.anthropic, apiKey: KEY });
  const models = [
    openai.models.retrieve("org/any"),
    anthropic.models.retrieve("any"),
    anthropic.models.list().then(({ data }) => data[0]),
  ];
  expect(await Promise.all(models)).toMatchObject(Array(3).fill({ id: "scripted" }));
});

test("the id of a response cannot lead the model's key to another path", async () => {
  const { send, urls, model } = await startProxy();
  expect([(await send("GET", `${urls.openai}/responses/..%2Ffiles`)).status, model.calls]).toEqual([404, []]);
});

test("headers that choose an account are passed on, and Azure gets its key", async () => {
  const { send, urls, model } = await startProxy(undefined, { key: "paid" });
  const passed = { "openai-organization": "o", "openai-project": "p", "anthropic-workspace-id": "w" };
  await send("POST", `${urls.openai}/chat/completions`, { body: {}, headers: { ...passed, "api-key": KEY } });
  expect(model.calls[0].headers).toMatchObject({ ...passed, "api-key": "paid" });
});

test("Gemini's own stream is relayed, and recorded whole", async () => {
  const chunk = (text, more) => ({
    candidates: [{ content: { role: "model", parts: [{ text }] }, ...more }],
  });
  const usageMetadata = { promptTokenCount: 2, candidatesTokenCount: 3, thoughtsTokenCount: 1 };
  const events = [chunk("he"), { ...chunk("llo", { finishReason: "STOP" }), usageMetadata }];
  const { send, urls, model, records, evidence } = await startProxy(() => ({ events }), { key: "paid" });
  await send("POST", `${urls.gemini}/v1beta/models/any:streamGenerateContent?alt=sse&key=own`, {
    body: {},
    headers: { "x-goog-api-key": KEY },
  });
  expect(model.calls[0]).toMatchObject({
    path: "/v1/models/scripted:streamGenerateContent?alt=sse",
    headers: { "x-goog-api-key": "paid" },
  });
  expect(await records()).toMatchObject([{ response: chunk("hello") }]);
  expect(evidence()).toMatchObject({ completion_tokens: 4, main: { ending: "whole" } });
});

test.each([
  ["10.1.2.3", "example.com, 10.0.0.0/8", true],
  ["11.1.2.3", "10.0.0.0/8,11.0.0.0/99", false],
  ["[fd00::1]", "fd00::/8", true],
  ["127.0.0.2", "", true],
  ["model.example", "10.0.0.0/8", false],
])("%s with NO_PROXY=%s is reached directly: %s", (host, noProxy, expected) => {
  expect(isReachedDirectly(host, noProxy)).toBe(expected);
});

test("an HTTP proxy that cannot be used is named without its password, and stops no local call", async () => {
  vi.stubEnv("http_proxy", "socks5://me:hush@proxy.invalid").stubEnv("no_proxy", "");
  onTestFinished(() => void vi.unstubAllEnvs());
  const { text } = await (await startProxy(undefined, { url: "http://model.invalid/v1" })).chat();
  expect([text.includes("http_proxy is not"), text.includes("hush")]).toEqual([true, false]);
  expect((await (await startProxy()).chat()).status).toBe(200);
});

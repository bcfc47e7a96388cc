import OpenAI from "openai";
import { describe, expect, test } from "vitest";
import { KEY } from "../support/gateway.js";
import { completion, sse } from "../support/model-server.js";
import { chatEvents, messageEvents, responseEvents } from "../support/model-streams.js";
import { startProxy, TRAINING } from "./rig.js";

const failure = (status, message, more = {}) => ({ status, body: { error: { message, ...more } } });
const endingWith = (finish_reason) => ({ body: { choices: [{ message: { content: "a" }, finish_reason }] } });
const [role, piece] = chatEvents({ text: "hello" });
const EVENT_STREAM = { "content-type": "text/event-stream" };
const OVERLOADED = { type: "error", error: { type: "overloaded_error", message: "Overloaded" } };

/** What a server sent, how the call ends, and how many tries it gets. */
const ANSWERS = [
  ["a whole answer", { body: completion() }, "whole", 1],
  ["vLLM: no such model", failure(404, "The model `x` does not exist."), "model_not_found", 1],
  ["OpenRouter: no such model", failure(400, "x is not a valid model ID"), "model_not_found", 1],
  [
    "Anthropic: no credit",
    failure(400, "Your credit balance is too low to access the Anthropic API."),
    "model_no_credit",
    1,
  ],
  [
    "OpenAI: no credit",
    failure(429, "You exceeded your current quota", { code: "insufficient_quota" }),
    "model_no_credit",
    1,
  ],
  [
    "Gemini: a bad key",
    { status: 400, body: [{ error: { message: "API key not valid." } }] },
    "model_key_refused",
    1,
  ],
  ["a refused key", failure(403, "Forbidden"), "model_key_refused", 1],
  [
    "Bedrock: a rate limit",
    failure(429, "Too many tokens, please wait. Input is too long"),
    "model_rate_limited",
    6,
  ],
  [
    "Groq: a rate limit",
    failure(413, "Request too large for model", { code: "rate_limit_exceeded" }),
    "model_rate_limited",
    1,
  ],
  ["a crash", failure(500, "CUDA out of memory"), "model_error", 6],
  [
    "a crash not to be tried again",
    { ...failure(500, "No"), headers: { "x-should-retry": "false" } },
    "model_error",
    1,
  ],
  [
    "vLLM without a tool parser",
    failure(400, '"auto" tool choice requires --enable-auto-tool-choice'),
    "model_error",
    1,
  ],
  [
    "a redirect",
    { status: 308, headers: { location: "https://elsewhere.invalid" }, body: "" },
    "model_redirected",
    1,
  ],
  ["an error in a 200", failure(200, "Provider returned error", { code: 502 }), "model_error", 1],
  [
    "a page in a 200",
    { headers: { "content-type": "text/html" }, body: "<h1>Sign in</h1>" },
    "model_error",
    1,
  ],
  ["no choices", { body: { choices: [] } }, "model_error", 1],
  ["an abort", endingWith("abort"), "model_cut_short", 1],
  ["an ending of error", endingWith("error"), "model_error", 1],
  ["a stream that breaks off", { events: [role, piece] }, "model_cut_short", 1],
  ["an empty stream", { events: ["[DONE]"] }, "model_cut_short", 6],
  [
    "an error in a stream",
    { events: [role, { error: { message: "Engine died", code: 500 } }] },
    "model_error",
    1,
  ],
  [
    "an abort in a stream",
    { events: [role, { choices: [{ delta: {}, finish_reason: "abort" }] }] },
    "model_cut_short",
    1,
  ],
  ["OpenAI: too long", failure(400, "Too long", { code: "context_length_exceeded" }), "context_overflow", 1],
  [
    "older vLLM: too long",
    { status: 400, body: { object: "error", message: "This model's maximum context length is 8 tokens." } },
    "context_overflow",
    1,
  ],
  [
    "SGLang: too long",
    failure(400, "Input length (9 tokens) exceeds the maximum allowed length (8 tokens)"),
    "context_overflow",
    1,
  ],
  [
    "llama.cpp: too long",
    failure(500, "the request exceeds the available context size, try increasing it"),
    "context_overflow",
    1,
  ],
  ["llama.cpp: full", failure(500, "Context size has been exceeded."), "context_overflow", 1],
  [
    "llama.cpp: too long, in a stream",
    { headers: EVENT_STREAM, body: 'error: {"code":500,"message":"context shift is disabled"}\n\n' },
    "context_overflow",
    1,
  ],
  [
    "too long, in mid-stream",
    { events: [role, { error: { message: "prompt is too long: 9 > 8" } }] },
    "context_overflow",
    1,
  ],
  ["Azure: filtered", failure(400, "Filtered", { code: "content_filter" }), "request_filtered", 1],
  [
    "vLLM: too long",
    failure(400, "You passed 9 input tokens. However, the model's context length is only 8"),
    "context_overflow",
    1,
  ],
  ...[
    'Failed to parse input at pos 18: <tool_call>{"name": "mend the rate limit"',
    "The model produced output that does not match the expected peg-native format",
    "Failed to parse tool call arguments as JSON: [json.exception.parse_error.101]",
    "error parsing tool call: raw='{', err=unexpected end of JSON input",
    "XML syntax error on line 8: element <function> closed by </parameter>",
    "expected element type <function> but have <parameter>",
    "Internal server error: Unterminated string starting at: line 1 column 9 (char 8)",
  ].map((message) => [message, failure(500, message), "request_invalid", 1]),
  [
    "a proxy that got a page",
    failure(500, "Internal server error: Expecting value: line 1 column 1 (char 0)"),
    "model_error",
    6,
  ],
  ["a first request that is refused in unknown words", failure(400, "No"), "model_error", 1],
];

test.each(ANSWERS)("%s", async (_, answer, ending, tries) => {
  const { chat, model, evidence, records } = await startProxy(() => answer);
  await chat().catch(() => {});
  expect([evidence().main.ending, model.calls.length]).toEqual([ending, tries]);
  expect(await records()).toMatchObject([{ status: ending === "whole" ? "ok" : "error" }]);
});

test.each([
  "messages: Field required",
  "[{'type': 'missing', 'input': 'Mend the rate limit'}]",
  "Invalid schema for function get_rate_limit",
  "Unknown tool 'invalid api key'",
  'Unknown parameter: "throttle"',
])("after an answer, the refusal %j is the agent's", async (message) => {
  const { chat, evidence } = await startProxy(({ number }) =>
    number ? failure(400, message) : { body: completion() },
  );
  await chat();
  await chat({ tools: ["get_rate_limit", "invalid api key"], throttle: 1 });
  expect(evidence()).toMatchObject({ main: { ending: "request_invalid" }, failed: null });
});

test("an official client does not sample again what the server could not parse", async () => {
  const { urls, model } = await startProxy(() => failure(500, "error parsing tool call: raw='{'"));
  const client = new OpenAI({ baseURL: urls.openai, apiKey: KEY });
  await expect(client.chat.completions.create({ messages: [] })).rejects.toThrow("parsing");
  expect(model.calls).toHaveLength(1);
});

test("an answer that stops before its declared length is cut short", async () => {
  const { chat, evidence } = await startProxy((_, response) => {
    response.writeHead(200, { "content-length": 99 }).write("{", () => response.destroy());
  });
  expect([(await chat()).status, evidence().main.ending]).toEqual([502, "model_cut_short"]);
});

test("a field that Reins added and the server refuses is not the agent's fault", async () => {
  const refusal = failure(400, "Unrecognized request argument supplied: return_token_ids");
  const { chat, evidence } = await startProxy(() => refusal, { training: TRAINING });
  await chat();
  expect(evidence().main.ending).toBe("model_error");
});

test("answers that reach their limit, or decline, are whole and counted", async () => {
  const { chat, evidence } = await startProxy(({ number }) =>
    endingWith(["length", "content_filter"][number]),
  );
  await chat();
  await chat();
  expect(evidence()).toMatchObject({ truncated_calls: 1, refused_calls: 1, main: { ending: "whole" } });
});

test("a stream of two choices that ends after one is cut short", async () => {
  const { chat, evidence } = await startProxy(() => ({ events: chatEvents({ text: "a" }).slice(0, -1) }));
  await expect(chat({ stream: true, n: 2 })).rejects.toThrow();
  expect(evidence().main.ending).toBe("model_cut_short");
});

describe("in the other APIs", () => {
  test("an overloaded_error that opens a stream is tried again", async () => {
    const rig = await startProxy(({ number }) => ({
      events: number === 0 ? [OVERLOADED] : messageEvents({ text: "ok" }),
    }));
    const { text } = await rig.send("POST", `${rig.urls.anthropic}/v1/messages`, { body: { stream: true } });
    expect(text).toMatch(/^event: message_start.*message_stop/s);
    expect(await rig.records()).toMatchObject([{ status: "ok", retry_count: 1 }]);
  });

  test("a response that fails for its length is the agent's own", async () => {
    const error = { code: "context_length_exceeded", message: "Too long" };
    const failed = { type: "response.failed", response: { status: "failed", error } };
    const rig = await startProxy(() => ({
      headers: EVENT_STREAM,
      body: sse(responseEvents({ text: "" })[0], failed),
    }));
    await rig.send("POST", `${rig.urls.openai}/responses`, { body: { stream: true } });
    expect(rig.evidence().main.ending).toBe("context_overflow");
  });

  test("a 404 names the flag that translates", async () => {
    const rig = await startProxy(() => ({ status: 404, body: { detail: "Not Found" } }));
    await rig.send("POST", `${rig.urls.anthropic}/v1/messages`, { body: {} });
    expect(rig.evidence().main).toMatchObject({
      ending: "model_not_found",
      message: expect.stringContaining("--model-api chat"),
    });
  });
});

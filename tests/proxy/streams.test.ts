import { randomBytes } from "node:crypto";
import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";
import { describe, expect, test } from "vitest";
import { deferred } from "../../src/scope/deferred.js";
import { KEY } from "../support/gateway.js";
import { completion, sse } from "../support/model-server.js";
import { chatEvents, messageEvents, responseEvents } from "../support/model-streams.js";
import { startProxy, TRAINING } from "./rig.js";

const tool = { name: "add", input: { a: 1, b: "你好" } };
const toolCall = {
  id: "call_1",
  type: "function",
  function: { name: "add", arguments: JSON.stringify(tool.input) },
};
const ask = { model: "any", messages: [{ role: "user", content: "hi" }] };
const openai = ({ urls }) => new OpenAI({ baseURL: urls.openai, apiKey: KEY, maxRetries: 0 });
const anthropic = ({ urls }) => new Anthropic({ baseURL: urls.anthropic, apiKey: KEY, maxRetries: 0 });
const EVENT_STREAM = { "content-type": "text/event-stream" };

describe("when training", () => {
  test("a streamed tool call is asked for whole, so that the record has every token id", async () => {
    const rig = await startProxy(() => ({ body: completion({ tool_calls: [toolCall] }) }), {
      training: TRAINING,
    });
    const stream = openai(rig).chat.completions.stream({ ...ask, stream_options: { include_usage: true } });
    expect(await stream.finalChatCompletion()).toMatchObject({
      choices: [
        {
          message: { tool_calls: [toolCall] },
          finish_reason: "tool_calls",
          logprobs: { content: [{ logprob: -0.5 }] },
        },
      ],
      usage: { total_tokens: 5 },
    });
    expect(rig.model.calls[0].body).toEqual({
      ...ask,
      model: "scripted",
      stream: false,
      return_token_ids: true,
      logprobs: true,
    });
    const [triplet] = await rig.client.listEvents("a", { format: "triplet" });
    expect(triplet.data.value()).toMatchObject({ prompt_token_ids: [1, 2], response_token_ids: [3, 4, 5] });
  });

  test("a text completion streams too, with no chunk of usage unless asked", async () => {
    const body = {
      choices: [{ text: "ok", finish_reason: "stop", token_ids: [1] }],
      usage: { prompt_tokens: 1 },
    };
    const rig = await startProxy(() => ({ body }), { training: TRAINING });
    const texts = [];
    for await (const chunk of await openai(rig).completions.create({
      model: "any",
      prompt: "hi",
      stream: true,
    })) {
      texts.push(chunk.choices[0].text);
    }
    expect(texts).toEqual(["ok"]);
  });

  test("a long generation's stream is kept alive, and a late refusal is still an error", async () => {
    const generation = deferred();
    const rig = await startProxy(() => generation.promise, { training: TRAINING, keepAliveMs: 10 });
    const stream = await openai(rig).chat.completions.create({ ...ask, stream: true });
    generation.resolve({ status: 400, body: { error: { message: "too long" } } });
    await expect(stream[Symbol.asyncIterator]().next()).rejects.toThrow("too long");
  });
});

describe("otherwise", () => {
  test("a chat stream is relayed as it comes, even a byte at a time, and recorded whole", async () => {
    const firstWasSeen = deferred();
    const [first, ...rest] = chatEvents({ tool });
    const rig = await startProxy(async (_, response) => {
      response.writeHead(200, EVENT_STREAM).write(sse(first));
      await firstWasSeen.promise;
      for (const byte of Buffer.from(sse(...rest)))
        await new Promise((sent) => response.write(Buffer.of(byte), sent));
      response.end();
    });
    const stream = openai(rig)
      .chat.completions.stream(ask)
      .on("chunk", () => firstWasSeen.resolve());
    const choices = [{ message: { role: "assistant", tool_calls: [toolCall] }, finish_reason: "tool_calls" }];
    expect(await stream.finalChatCompletion()).toMatchObject({ choices });
    expect(await rig.records()).toMatchObject([
      {
        response: { object: "chat.completion", choices },
        usage: { total_tokens: 5 },
        finish_reason: "tool_calls",
      },
    ]);
  });

  test("a stream's usage is asked for, and that chunk kept from an agent that did not", async () => {
    const rig = await startProxy(() => ({ events: chatEvents({ text: "hello" }) }));
    expect((await rig.chat({ stream: true })).text).not.toContain("usage");
    expect(rig.model.calls[0].body.stream_options).toEqual({ include_usage: true });
    expect(rig.evidence()).toMatchObject({ prompt_tokens: 2, completion_tokens: 3 });
  });

  test("a stream that stops short fails for the agent, and what came is recorded as an error", async () => {
    const rig = await startProxy(() => ({ events: chatEvents({ text: "hello" }).slice(0, 2) }));
    await expect(rig.chat({ stream: true })).rejects.toThrow();
    expect(rig.model.calls).toHaveLength(1);
    expect(await rig.records()).toMatchObject([
      { http_status: 502, response: { choices: [{ message: { content: "he" } }] } },
    ]);
  });

  test("a stream that is whole but lacks [DONE] is accepted", async () => {
    const rig = await startProxy(() => ({ events: chatEvents({ text: "hello" }).slice(0, -1) }));
    expect((await rig.chat({ stream: true })).status).toBe(200);
    expect(await rig.records()).toMatchObject([{ status: "ok" }]);
  });

  test("a long stream that closes only after its last event has been passed on is not cancelled", async () => {
    const passedOn = deferred();
    const closed = deferred();
    const rig = await startProxy(async (_, response) => {
      response
        .writeHead(200, EVENT_STREAM)
        .write(`:${" ".repeat(2000)}\n\n${sse(...chatEvents({ text: "hi" }))}`);
      response.on("close", closed.resolve);
      await passedOn.promise;
      response.end();
    });
    await openai(rig).chat.completions.stream(ask).finalChatCompletion();
    passedOn.resolve();
    await closed.promise;
    expect(rig.model.calls[0].isCancelled).toBe(false);
  });

  test("an agent that leaves in mid-stream cancels the generation", async () => {
    const rig = await startProxy(
      (_, response) => void response.writeHead(200, EVENT_STREAM).write(sse(chatEvents({ text: "" })[0])),
    );
    for await (const _ of await openai(rig).chat.completions.create({ ...ask, stream: true })) break;
    await expect.poll(() => rig.model.calls[0].isCancelled).toBe(true);
    await expect.poll(rig.records).toMatchObject([{ http_status: 499 }]);
  });

  test("Responses are relayed and recorded", async () => {
    const rig = await startProxy(() => ({ events: responseEvents({ tool }) }));
    const response = await openai(rig).responses.stream({ model: "any", input: "hi" }).finalResponse();
    expect(response.output).toMatchObject([{ name: "add" }]);
    expect(await rig.records()).toMatchObject([
      { response: { output: [{ name: "add" }] }, finish_reason: "completed" },
    ]);
    expect(rig.store.activities.evidence("a")).toMatchObject({ prompt_tokens: 2, completion_tokens: 3 });
  });

  test.each([{ tool }, { text: "你好, world" }])(
    "Messages are recorded as Anthropic's own client assembles them (%#)",
    async (answer) => {
      const rig = await startProxy(() => ({ events: messageEvents(answer) }), { key: "paid" });
      const stream = anthropic(rig).beta.messages.stream(
        { ...ask, max_tokens: 9, betas: ["tools"] },
        { query: { beta: true } },
      );
      const { content, usage, stop_reason } = await stream.finalMessage();
      const [{ response, finish_reason }] = await rig.records();
      expect([response.content, response.usage, finish_reason]).toEqual([content, usage, stop_reason]);
      expect(rig.model.calls[0]).toMatchObject({
        path: "/v1/messages?beta=true",
        headers: { "x-api-key": "paid", "anthropic-beta": "tools", "anthropic-version": expect.any(String) },
      });
      expect(rig.store.activities.evidence("a")).toMatchObject({ prompt_tokens: 12, completion_tokens: 3 });
    },
  );

  test("an error inside a stream reaches the agent, and counts as the model's failure", async () => {
    const failure = { type: "error", error: { type: "overloaded_error", message: "Overloaded" } };
    const rig = await startProxy(() => ({ events: [messageEvents({ text: "" })[0], failure] }));
    await expect(
      anthropic(rig)
        .messages.stream({ ...ask, max_tokens: 9 })
        .finalMessage(),
    ).rejects.toThrow("Overloaded");
    expect(rig.store.activities.evidence("a").main.http_status).toBe(502);
  });

  test("a count of tokens is passed on and not recorded", async () => {
    const rig = await startProxy(() => ({ body: { input_tokens: 7 } }));
    expect(await anthropic(rig).messages.countTokens(ask)).toEqual({ input_tokens: 7 });
    expect(await rig.records()).toEqual([]);
  });
});

test("a stream that cannot be recorded, as on a full disk, ends in an error", async () => {
  const rig = await startProxy(() => ({ events: chatEvents({ text: randomBytes(5e5).toString("hex") }) }));
  await rig.store.write(() => rig.store.database.get("PRAGMA max_page_count = 1"));
  await expect(openai(rig).chat.completions.stream(ask).finalChatCompletion()).rejects.toThrow(
    "could not be recorded",
  );
  expect(await rig.client.proxyState()).toMatchObject({ inflight: 0 });
});

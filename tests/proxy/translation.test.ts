import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import Anthropic from "@anthropic-ai/sdk";
import fc from "fast-check";
import OpenAI from "openai";
import { describe, expect, test } from "vitest";
import { Inspector } from "../../src/results/inspector.js";
import { deferred } from "../../src/scope/deferred.js";
import { KEY } from "../support/gateway.js";
import { completion, sse } from "../support/model-server.js";
import { lacks } from "../support/requires.js";
import { startProxy, TRAINING } from "./rig.js";

const GENAI = join(process.env.REINS_TEST_AGENTS ?? "", "../@google/genai");
const PIXEL = "aGk=";
const IMAGE = `data:image/png;base64,${PIXEL}`;
const parameters = { type: "object", properties: { a: { type: "integer" } } };
const call = (id, text) => ({ id, type: "function", function: { name: "add", arguments: text } });
const CALLS = [call("c1", '{"a":1}'), call("c2", '{"a":"你好"}')];
const usage = { prompt_tokens: 10, completion_tokens: 3, prompt_tokens_details: { cached_tokens: 4 } };
const chunk = (delta, finish_reason = null) => ({ choices: [{ index: 0, delta, finish_reason }] });

/** Reasons, speaks and calls two tools, whose pieces it streams in turns. */
function thinkAndCall({ body }) {
  if (!body.stream)
    return {
      body: { ...completion({ reasoning_content: "Hmm.", content: "Adding.", tool_calls: CALLS }), usage },
    };
  const half = (index, from, to) =>
    chunk({
      tool_calls: [{ index, function: { arguments: CALLS[index].function.arguments.slice(from, to) } }],
    });
  return {
    events: [
      ...[
        { role: "assistant", content: "" },
        { reasoning: "Hm" },
        { reasoning: "m." },
        { content: "Add" },
        { content: "ing." },
      ].map((delta) => chunk(delta)),
      ...CALLS.map(({ id }, index) => chunk({ tool_calls: [{ index, ...call(id, "") }] })),
      ...[
        half(0, 0, 3),
        half(1, 0, 3),
        half(0, 3),
        half(1, 3),
        chunk({}, "tool_calls"),
        { choices: [], usage },
        "[DONE]",
      ],
    ],
  };
}

/** Each API's official client: it asks with an image and a tool, and sends the answer back with both results. */
const CLIENTS = {
  Messages: {
    async converse({ urls }, isStream, turns = 2) {
      const client = new Anthropic({ baseURL: urls.anthropic, apiKey: KEY, maxRetries: 0 }).messages;
      const image = { type: "image", source: { type: "base64", media_type: "image/png", data: PIXEL } };
      const messages = [{ role: "user", content: [{ type: "text", text: "Sum" }, image] }];
      const request = {
        model: "any",
        max_tokens: 99,
        temperature: 0.5,
        system: "Be brief",
        messages,
        tools: [{ name: "add", description: "Adds", input_schema: parameters }],
        tool_choice: { type: "any" },
      };
      const ask = () => (isStream ? client.stream(request).finalMessage() : client.create(request));
      const answer = await ask();
      const results = ["c1", "c2"].map((id) => ({
        type: "tool_result",
        tool_use_id: id,
        content: `${id} done`,
      }));
      messages.push({ role: "assistant", content: answer.content }, { role: "user", content: results });
      if (turns > 1) await ask();
      return answer;
    },
    answer: {
      content: [
        { type: "thinking", thinking: "Hmm." },
        { text: "Adding." },
        { id: "c1", input: { a: 1 } },
        { id: "c2", input: { a: "你好" } },
      ],
      stop_reason: "tool_use",
      usage: { input_tokens: 6, cache_read_input_tokens: 4, output_tokens: 3 },
    },
    cutOff: { stop_reason: "max_tokens" },
    tooLong: {
      type: "error",
      error: {
        type: "invalid_request_error",
        message: "prompt is too long: Context size has been exceeded.",
      },
    },
  },
  Responses: {
    async converse({ urls }, isStream, turns = 2) {
      const client = new OpenAI({ baseURL: urls.openai, apiKey: KEY, maxRetries: 0 }).responses;
      const input = [
        {
          role: "user",
          content: [
            { type: "input_text", text: "Sum" },
            { type: "input_image", image_url: IMAGE },
          ],
        },
      ];
      const request = {
        model: "any",
        max_output_tokens: 99,
        temperature: 0.5,
        instructions: "Be brief",
        input,
        tools: [{ type: "function", name: "add", description: "Adds", parameters }],
        tool_choice: "required",
      };
      const ask = () => (isStream ? client.stream(request).finalResponse() : client.create(request));
      const answer = await ask();
      input.push(
        ...answer.output,
        ...["c1", "c2"].map((id) => ({ type: "function_call_output", call_id: id, output: `${id} done` })),
      );
      if (turns > 1) await ask();
      return answer;
    },
    answer: {
      output: [
        { summary: [{ text: "Hmm." }] },
        { content: [{ text: "Adding." }] },
        { call_id: "c1", arguments: '{"a":1}' },
        { call_id: "c2" },
      ],
      status: "completed",
      usage: { input_tokens: 10, input_tokens_details: { cached_tokens: 4 }, output_tokens: 3 },
    },
    cutOff: { status: "incomplete", incomplete_details: { reason: "max_output_tokens" } },
    tooLong: { code: "context_length_exceeded" },
  },
  Gemini: {
    isMissing: lacks("@google/genai beside REINS_TEST_AGENTS", existsSync(GENAI)),
    async converse({ urls }, isStream, turns = 2) {
      const { GoogleGenAI } = createRequire(GENAI)("@google/genai");
      const declared = {
        name: "add",
        description: "Adds",
        parameters: { type: "OBJECT", properties: { a: { type: "INTEGER" } } },
      };
      const config = {
        maxOutputTokens: 99,
        temperature: 0.5,
        systemInstruction: "Be brief",
        tools: [{ functionDeclarations: [declared] }],
        toolConfig: { functionCallingConfig: { mode: "ANY" } },
      };
      const chat = new GoogleGenAI({ apiKey: KEY, httpOptions: { baseUrl: urls.gemini } }).chats.create({
        model: "org/any",
        config,
      });
      async function ask(message) {
        let last = null;
        for await (const piece of isStream
          ? await chat.sendMessageStream({ message })
          : [await chat.sendMessage({ message })])
          last = piece;
        return { ...last, calls: last.functionCalls };
      }
      const answer = await ask(["Sum", { inlineData: { mimeType: "image/png", data: PIXEL } }]);
      if (turns > 1)
        await ask(
          ["c1", "c2"].map((id) => ({
            functionResponse: { name: "add", response: { output: `${id} done` } },
          })),
        );
      return answer;
    },
    answer: {
      calls: [{ name: "add", args: { a: 1 } }, { args: { a: "你好" } }],
      candidates: [{ finishReason: "STOP" }],
      usageMetadata: { promptTokenCount: 10, cachedContentTokenCount: 4, candidatesTokenCount: 3 },
    },
    cutOff: { candidates: [{ finishReason: "MAX_TOKENS" }] },
  },
};

const SECOND_REQUEST = {
  model: "scripted",
  max_tokens: 99,
  temperature: 0.5,
  tool_choice: "required",
  tools: [{ type: "function", function: { name: "add", description: "Adds", parameters } }],
  messages: [
    { role: "system", content: "Be brief" },
    {
      role: "user",
      content: [
        { type: "text", text: "Sum" },
        { type: "image_url", image_url: { url: IMAGE } },
      ],
    },
    { role: "assistant", content: "Adding.", reasoning_content: "Hmm.", tool_calls: CALLS },
    { role: "tool", tool_call_id: "c1", content: "c1 done" },
    { role: "tool", tool_call_id: "c2", content: "c2 done" },
  ],
};

for (const [name, { converse, answer, cutOff, tooLong, isMissing }] of Object.entries(CLIENTS)) {
  describe.skipIf(isMissing)(name, () => {
    test.each([
      ["whole", false, undefined],
      ["streamed", true, undefined],
      ["streamed while training", true, TRAINING],
    ])("%s, is the same chat, and is recorded as that", async (_, isStream, training) => {
      const rig = await startProxy(thinkAndCall, { api: "chat", training });
      expect(await converse(rig, isStream)).toMatchObject(answer);
      expect(rig.model.calls[1]).toMatchObject({ path: "/v1/chat/completions", body: SECOND_REQUEST });
      expect((await rig.records())[1].request).toEqual(rig.model.calls[1].body);
      const { steps } = await new Inspector(rig.store).steps("a", 0);
      expect(steps[1].messages.map(({ text }) => text)).toEqual(["c1 done", "c2 done"]);
    });

    test("says that an answer was cut off", async () => {
      const rig = await startProxy(() => ({ events: [chunk({ content: "A" }, "length"), "[DONE]"] }), {
        api: "chat",
      });
      for (const isStream of [true, false]) expect(await converse(rig, isStream, 1)).toMatchObject(cutOff);
    });

    test("gives a full context as its own API's 400", async () => {
      const rig = await startProxy(
        () => ({ status: 500, body: { error: { message: "Context size has been exceeded." } } }),
        { api: "chat" },
      );
      await expect(converse(rig, true)).rejects.toMatchObject({
        status: 400,
        ...(tooLong && { error: tooLong }),
      });
    });

    test.each([[{ error: { message: "Engine died" } }], [chunk({}, "abort")], [chunk({})]])(
      "lets no stream that ends with %j pass for whole",
      async (last) => {
        const rig = await startProxy(() => ({ events: [chunk({ content: "A" }), last] }), { api: "chat" });
        await expect(converse(rig, true, 1)).rejects.toThrow();
      },
    );

    test("is kept alive through a long generation", async () => {
      const rig = await startProxy(
        async (asked, response) => {
          response
            .writeHead(200, { "content-type": "text/event-stream" })
            .end(`:\n\n:\n\n:\n\n${sse(...thinkAndCall(asked).events)}`);
        },
        { api: "chat" },
      );
      expect(await converse(rig, true, 1)).toMatchObject(answer);
    });
  });
}

test("text reaches the agent before the server has finished", async () => {
  const seen = deferred();
  const rig = await startProxy(
    async (_, response) => {
      response.writeHead(200, { "content-type": "text/event-stream" }).write(sse(chunk({ content: "A" })));
      await seen.promise;
      response.end(sse({ choices: [{ delta: {}, finish_reason: "stop", stop_reason: "END" }] }, "[DONE]"));
    },
    { api: "chat" },
  );
  const stream = new Anthropic({ baseURL: rig.urls.anthropic, apiKey: KEY }).messages.stream({
    model: "m",
    max_tokens: 9,
    messages: [],
  });
  expect(await stream.on("text", () => seen.resolve()).finalMessage()).toMatchObject({
    stop_reason: "stop_sequence",
    stop_sequence: "END",
  });
});

const PATHS = { anthropic: "/v1/messages", openai: "/responses", gemini: "/v1beta/models/m:generateContent" };

async function post(vendor, body, message = undefined, path = PATHS[vendor]) {
  const rig = await startProxy(() => ({ body: completion(message) }), { api: "chat" });
  return {
    ...(await rig.send("POST", rig.urls[vendor] + path, { body })),
    sent: rig.model.calls[0],
    evidence: rig.evidence,
  };
}

test.each([
  ["anthropic", "web_search_20250305", { tools: [{ type: "web_search_20250305" }] }],
  ["anthropic", "document", { messages: [{ role: "user", content: [{ type: "document" }] }] }],
  [
    "anthropic",
    "redacted_thinking",
    { messages: [{ role: "assistant", content: [{ type: "redacted_thinking" }] }] },
  ],
  ["anthropic", "mcp_servers", { mcp_servers: [{}] }],
  ["anthropic", "compact_20260112", { context_management: { edits: [{ type: "compact_20260112" }] } }],
  ["openai", "previous_response_id", { previous_response_id: "r" }],
  ["openai", "file_search", { tools: [{ type: "file_search" }] }],
  ["openai", "input_file", { input: [{ role: "user", content: [{ type: "input_file" }] }] }],
  ["openai", "item_reference", { input: [{ id: "msg_1" }] }],
  ["gemini", "googleSearch", { tools: [{ google_search: {} }] }],
  ["gemini", "audio/wav", { contents: [{ parts: [{ inlineData: { mimeType: "audio/wav", data: "a" } }] }] }],
  ["gemini", "cachedContent", { cachedContent: "c" }],
  ["gemini", "candidateCount", { generationConfig: { candidateCount: 2 } }],
])("%s: %s is refused by name, and not held against the agent", async (vendor, name, body) => {
  const { status, json, sent, evidence } = await post(vendor, body);
  expect([status, json().error.message, sent]).toEqual([400, expect.stringContaining(name), undefined]);
  expect(evidence().main.ending).toBe("call_not_translated");
});

test("a tool's image follows the results, a failure is marked, and a later system message is the user's", async () => {
  const image = { type: "image", source: { type: "url", url: "https://example.com/a.png" } };
  const results = [
    { type: "tool_result", tool_use_id: "c1", content: [image] },
    { type: "tool_result", tool_use_id: "c2", content: "No", is_error: true },
  ];
  const { sent } = await post("anthropic", {
    messages: [
      { role: "user", content: results },
      { role: "system", content: "Hurry" },
    ],
  });
  expect(sent.body.messages).toMatchObject([
    { tool_call_id: "c1" },
    { tool_call_id: "c2", content: "Error:\nNo" },
    { role: "user", content: [{ image_url: { url: image.source.url } }] },
    { role: "user", content: "Hurry" },
  ]);
});

test("arguments stay exact there and back, even if they are not JSON", async () => {
  const tool_calls = [call("c1", '{"id":107505301260286111}'), call("c2", '{"a": ')];
  const { text } = await post("anthropic", {}, { tool_calls });
  const content = /"content":(\[.*\])/.exec(text)[1];
  const { sent } = await post("anthropic", `{"messages":[{"role":"assistant","content":${content}}]}`);
  expect(sent.body.messages[0].tool_calls).toEqual(tool_calls);
});

test("tools that take text, or stand in a namespace, come back as they were declared", async () => {
  const tools = [
    {
      type: "namespace",
      name: "files",
      tools: [{ type: "custom", name: "patch", format: { syntax: "lark", definition: "start: A" } }],
    },
  ];
  const tool_calls = [
    { id: "c1", type: "function", function: { name: "files__patch", arguments: '{"input":"+ a"}' } },
  ];
  const { json, sent } = await post("openai", { tools }, { tool_calls });
  expect(sent.body.tools[0].function).toMatchObject({
    name: "files__patch",
    description: expect.stringContaining("start: A"),
  });
  expect(json().output).toMatchObject([
    { type: "custom_tool_call", namespace: "files", name: "patch", input: "+ a" },
  ]);
  expect((await post("openai", { input: json().output })).sent.body.messages[0].tool_calls).toEqual(
    tool_calls,
  );
});

test.each([
  ["anthropic", { output_config: { effort: "max", format: { type: "json_schema", schema: parameters } } }],
  [
    "openai",
    {
      reasoning: { effort: "high" },
      text: { format: { type: "json_schema", name: "n", schema: parameters } },
    },
  ],
  [
    "gemini",
    { generation_config: { thinking_config: { thinking_budget: 30_000 }, responseJsonSchema: parameters } },
  ],
])("%s: effort and a schema for the answer are carried over", async (vendor, body) => {
  expect((await post(vendor, body)).sent.body).toMatchObject({
    reasoning_effort: "high",
    response_format: { json_schema: { schema: parameters } },
  });
});

test("a count of tokens is guessed, with no call", async () => {
  const { json, sent } = await post(
    "anthropic",
    { messages: [{ role: "user", content: "word".repeat(1000) }] },
    undefined,
    "/v1/messages/count_tokens",
  );
  expect([Math.round(json().input_tokens / 100), sent]).toEqual([10, undefined]);
});

test("a picture is counted as a picture, and not by its bytes", async () => {
  const source = { type: "base64", media_type: "image/png", data: "A".repeat(400_000) };
  const body = { messages: [{ role: "user", content: [{ type: "image", source }] }] };
  const { json } = await post("anthropic", body, undefined, "/v1/messages/count_tokens");
  expect(Math.round(json().input_tokens / 100)).toBe(16);
});

/** For each API: a history with these answers, and the answer and the ids of tool calls in a response. */
const HISTORIES = {
  anthropic: {
    of: (answers) => ({
      messages: answers.flatMap((content) => [
        { role: "assistant", content },
        { role: "user", content: content.map(({ id }) => ({ type: "tool_result", tool_use_id: id })) },
      ]),
    }),
    answerIn: ({ content }) => content,
    idOf: ({ id }) => id,
  },
  openai: {
    of: (answers) => ({
      input: answers.flatMap((items) => [
        ...items,
        ...items.map(({ call_id }) => ({ type: "function_call_output", call_id })),
      ]),
    }),
    answerIn: ({ output }) => output,
    idOf: ({ call_id }) => call_id,
  },
  gemini: {
    of: (answers) => ({
      contents: answers.flatMap((parts) => [
        { role: "model", parts },
        { parts: parts.map(({ functionCall: { id, name } }) => ({ functionResponse: { id, name } })) },
      ]),
    }),
    answerIn: ({ candidates }) => candidates[0].content.parts,
    idOf: ({ functionCall }) => functionCall.id,
  },
};

describe.each(Object.entries(HISTORIES))("%s", (vendor, { of, answerIn, idOf }) => {
  test("an id that the server repeats is new to the agent, and its own again to the server", async () => {
    const tool_calls = [call("call_0", "{}"), call("call_0", "{}")];
    const answers = [];
    for (const _ of [1, 2])
      answers.push(answerIn((await post(vendor, of(answers), { content: null, tool_calls })).json()));
    expect(new Set(answers.flat().map(idOf)).size).toBe(4);
    const turn = [{ tool_calls }, { tool_call_id: "call_0" }, { tool_call_id: "call_0" }];
    expect((await post(vendor, of(answers))).sent.body.messages).toMatchObject([...turn, ...turn]);
  });

  test("thought signatures go back to the server that gave them", async () => {
    const message = {
      content: null,
      tool_calls: [{ ...call("c1", "{}"), extra_content: { google: { thought_signature: "c2ln+/==" } } }],
      reasoning_details: [{ type: "reasoning.encrypted", data: "c2ln" }],
    };
    const answer = answerIn((await post(vendor, {}, message)).json());
    // Gemini's own API has no need of ids.
    if (vendor === "gemini") answer[0].functionCall.id = undefined;
    expect((await post(vendor, of([answer]))).sent.body.messages).toMatchObject([
      message,
      { tool_call_id: "c1" },
    ]);
  });
});

test.each([
  ["anthropic", { thinking: { type: "disabled" }, output_config: { effort: "high" } }, "none"],
  ["anthropic", { thinking: { type: "adaptive" } }, undefined],
  ["openai", { reasoning: { effort: "none" } }, "none"],
  ["gemini", { generationConfig: { thinkingConfig: { thinkingBudget: 0 } } }, "none"],
  ["gemini", { generationConfig: { thinkingConfig: { thinkingBudget: -1 } } }, undefined],
])("%s: with %j, the effort is %s", async (vendor, body, effort) => {
  const { reasoning_effort, chat_template_kwargs } = (await post(vendor, body)).sent.body;
  expect([reasoning_effort, chat_template_kwargs]).toEqual([effort, effort && { enable_thinking: false }]);
});

test.each([
  ["anthropic", (text) => ({ messages: [{ role: "assistant", content: text }] })],
  ["gemini", (text) => ({ contents: [{ role: "model", parts: [{ text }] }] })],
])("%s: the model goes on from a prefill, unless that is empty", async (vendor, prefilled) => {
  expect((await post(vendor, prefilled("{"))).sent.body).toMatchObject({
    messages: [{ role: "assistant", content: "{" }],
    continue_final_message: true,
    add_generation_prompt: false,
  });
  expect((await post(vendor, prefilled(""))).sent.body).toEqual({ model: "scripted", messages: [] });
});

test.each([
  ["llama.cpp", { timings: {} }, "ha"],
  ["another server", {}, "haha"],
])("a prefill that %s may have repeated is given back only once", async (_, more, text) => {
  const rig = await startProxy(() => ({ body: { ...completion({ content: "haha" }), ...more } }), {
    api: "chat",
  });
  const body = { messages: [{ role: "assistant", content: "ha" }] };
  const { json } = await rig.send("POST", rig.urls.anthropic + PATHS.anthropic, { body });
  expect(json().content).toEqual([{ type: "text", text }]);
});

test("whatever an agent asks and a server answers, the answer is JSON and no failure of Reins's own", async () => {
  const names = fc.constantFrom(
    ...`messages input contents system tools tool_choice content parts role type text name id source output format schema
      functionCall functionResponse functionDeclarations parameters properties response args summary generationConfig
      image_url inlineData arguments function tool_calls reasoning`.split(/\s+/),
  );
  const words = fc.constantFrom(
    ...`user assistant model system text image tool_use tool_result thinking function custom namespace function_call
      function_call_output reasoning input_image "`.split(/\s+/),
  );
  const { object } = fc.letrec((tie) => ({
    object: fc.dictionary(names, tie("value"), { maxKeys: 8, noNullPrototype: true }),
    value: fc.oneof(
      { maxDepth: 4 },
      fc.oneof(words, fc.constantFrom(null, 1, true)),
      tie("object"),
      fc.array(tie("object"), { maxLength: 2 }),
    ),
  }));
  let message = {};
  const rig = await startProxy(() => ({ body: { choices: [{ message }] } }), { api: "chat" });
  await fc.assert(
    fc.asyncProperty(fc.constantFrom(...Object.keys(PATHS)), object, object, async (vendor, body, answer) => {
      message = answer;
      const { status, json } = await rig.send("POST", rig.urls[vendor] + PATHS[vendor], { body });
      expect([status === 200 || status === 400, typeof json()]).toEqual([true, "object"]);
    }),
    { seed: 18, numRuns: 500 },
  );
  expect(rig.model.calls.filter(({ body }) => Array.isArray(body.messages)).length).toBeGreaterThan(100);
  const inspector = new Inspector(rig.store);
  expect((await inspector.steps("a", 499)).steps).toHaveLength(1);
});

test("a picture in a call with no count of tokens does not use up a cap", async () => {
  const rig = await startProxy(() => ({ body: { choices: [{ message: {} }] } }), { tokensMax: 10_000 });
  const content = [{ type: "image_url", image_url: { url: `data:image/png;base64,${"A".repeat(400_000)}` } }];
  for (const _ of [1, 2])
    expect((await rig.chat({ messages: [{ role: "user", content }] })).status).toBe(200);
});

// What real servers cannot be made to do on demand. vllm.test.ts and python/tests/test_llama_cpp.py have those.
import { describe, expect, test } from "vitest";
import { allSequences } from "../support/calls.js";
import { startModelServer } from "../support/model-server.js";
import { startRun } from "./rig.js";

/** A token is a character. The model says "ok" in one, which the tokeniser never chooses, and ends with "$". */
const OK = 1000;
const idsOf = (text) => [...text].map((letter) => letter.charCodeAt(0));
const textOf = (ids) => ids.map((id) => (id === OK ? "[ok]" : String.fromCharCode(id))).join("");
const template = ({ messages }, end = "$") =>
  `${messages.map(({ role, content }) => `${role[0]}:${content}${role === "assistant" ? end : "$"}`).join("")}a:`;
const user = (content) => ({ role: "user", content });
const ANSWER = { role: "assistant", content: "ok" };
const SECOND = { messages: [user("go"), ANSWER, user("on")] };

async function start(name, answer) {
  const server = await startModelServer(answer);
  const rig = await startRun([server], { model: { name: "m", server: name } });
  const sequences = () => allSequences(() => rig.store.events.of(rig.ids()[0]));
  const texts = async () => (await sequences()).map(({ token_ids }) => textOf(token_ids));
  return { ...rig, server, sequences, texts };
}

describe("vLLM", () => {
  const SPLICED = ["u:go$a:[ok]$u:on$a:[ok]$"];
  const BROKEN = ["u:go$a:[ok]$", "u:go$a:ok$u:on$a:[ok]$"];

  function startVllm({ end, choice, generate = () => {} } = {}) {
    const sampled = { index: 0, token_ids: [OK, ...idsOf("$")], finish_reason: "stop", ...choice };
    return start("vllm", ({ path, body }) => {
      if (path === "/inference/v1/generate")
        return generate(body) ?? { body: { prompt_token_ids: body.token_ids, choices: [sampled] } };
      const choices = [{ ...sampled, message: ANSWER }];
      if (path.endsWith("/derender")) return { body: { choices } };
      const token_ids = idsOf(template(body, end));
      if (path.endsWith("/render"))
        return {
          body: { token_ids, sampling_params: { max_tokens: body.max_tokens ?? 100 - token_ids.length } },
        };
      return { body: { prompt_token_ids: token_ids, choices } };
    });
  }

  test("three turns are one sequence, also past a side call, a repeat and other spacing", async () => {
    const { chat, texts, notices } = await startVllm();
    await chat();
    await chat({ messages: [user("title")] });
    await chat(SECOND);
    await chat(SECOND);
    await chat({
      messages: [...SECOND.messages, { ...ANSWER, content: " ok\n" }, user("7$")],
      max_tokens: 5,
    });
    expect(await texts()).toEqual([`${SPLICED}u:7$$a:[ok]$`, "u:title$a:[ok]$", ...SPLICED]);
    expect(notices).toEqual([]);
  });

  test("an answer that was cut off gets the end of its turn from the template", async () => {
    const { chat, texts } = await startVllm({ choice: { token_ids: [OK], finish_reason: "length" } });
    await chat();
    await chat(SECOND);
    expect(await texts()).toEqual(["u:go$a:[ok]$u:on$a:[ok]"]);
  });

  test("a prompt that grows leaves less room for an answer with no limit", async () => {
    const { chat, server } = await startVllm({ choice: { token_ids: [32, 32, OK, 36] } });
    await chat();
    await chat(SECOND);
    const { token_ids, sampling_params } = server.calls.find(({ path }) => path.endsWith("/generate")).body;
    expect(token_ids.length + sampling_params.max_tokens).toBe(100);
  });

  test.each([
    ["edits the answer", { messages: [user("go"), { ...ANSWER, content: "no" }, user("on")] }, {}],
    ["edits the history", { messages: [user("do"), ANSWER, user("on")] }, {}],
    ["adds a tool", { ...SECOND, tools: [{ function: { name: "add" } }] }, {}],
    ["never got the stop sequence that was sampled", SECOND, { choice: { stop_reason: "$" } }],
  ])("an agent that %s gets the prompt that it asked for", async (_, second, script) => {
    const { chat, texts } = await startVllm(script);
    await chat();
    await chat(second);
    expect((await texts()).sort()).toEqual([BROKEN[0], `${template(second)}[ok]$`].sort());
  });

  test.each([
    [
      "has no such route",
      { generate: () => ({ status: 404, body: { detail: "Not Found" } }) },
      /generate answered 404/,
    ],
    [
      "samples after other ids",
      { generate: () => ({ body: { prompt_token_ids: [1], choices: [{ token_ids: [5] }] } }) },
      /other ids/,
    ],
    ["ends a turn in the history otherwise", { end: "#" }, /another token/],
  ])("a server that %s gets text, and the user is told once", async (_, script, notice) => {
    const { chat, texts, notices } = await startVllm(script);
    await chat();
    for (const _ of [1, 2]) expect((await chat(SECOND)).json().choices[0].message).toEqual(ANSWER);
    const again = `${template(SECOND, script.end)}[ok]$`;
    expect(await texts()).toEqual([BROKEN[0], again, again]);
    expect(notices).toEqual([expect.stringMatching(notice)]);
  });

  test("a busy server is asked again with ids, and an abort stays one", async () => {
    const answers = [
      { status: 503, body: {} },
      undefined,
      { body: { choices: [{ finish_reason: "abort" }] } },
    ];
    const { chat, texts, origins } = await startVllm({ generate: () => answers.shift() });
    await chat();
    await chat(SECOND);
    await chat(SECOND);
    expect(await texts()).toEqual(SPLICED);
    expect(origins().map(({ ending }) => ending)).toEqual(["whole", "whole", "model_cut_short"]);
  });
});

describe("llama.cpp", () => {
  /** It lists the probability of only the second of two equal tokens, and gives any token that of its place. */
  const startLlama = (changes) =>
    start("llama.cpp", ({ path, body }) => {
      if (path === "/apply-template") return { body: { prompt: template(body) } };
      if (path === "/tokenize") return { body: { tokens: idsOf(body.content) } };
      if (path !== "/completion") return { body: { choices: [{ message: ANSWER, finish_reason: "stop" }] } };
      const { length } = body.prompt;
      const entry = (id, at) => ({ id, logprob: -(length + at) });
      if (body.grammar) {
        const top_logprobs = body.n_probs > 1000 ? [entry(5, 0), entry(OK, 0)] : [];
        return { body: { completion_probabilities: [{ top_logprobs }] } };
      }
      const counts = { tokens_evaluated: length, tokens_predicted: 3, ...changes };
      const completion_probabilities = [entry(OK, 1), entry(36, 2)];
      return {
        body: { content: "ok", tokens: [OK, OK, 36], stop_type: "eos", completion_probabilities, ...counts },
      };
    });

  test("each token gets its own log probability, though the server leaves one out", async () => {
    const { chat, sequences, texts } = await startLlama();
    await chat();
    expect((await chat({ ...SECOND, stream: true })).text).toContain('"content":"ok"');
    expect(await texts()).toEqual(["u:go$a:[ok][ok]$u:on$a:[ok][ok]$"]);
    const [{ loss_mask, log_probs }] = await sequences();
    expect(log_probs).toEqual(loss_mask.map((isSampled, at) => (isSampled ? -at : 0)));
  });

  test.each([
    [{ tools: [{ function: { name: "add" } }] }, {}, /has tools/],
    [{}, { tokens_evaluated: 1 }, /other tokens/],
    [{}, { truncated: true, tokens_cached: 4 }, /shifted/],
  ])("a call with %j, answered with %j, has an answer and no tokens", async (request, changes, notice) => {
    const { chat, texts, notices } = await startLlama(changes);
    expect((await chat(request)).json().choices[0].message).toEqual(ANSWER);
    expect(await texts()).toEqual([]);
    expect(notices).toEqual([expect.stringMatching(notice)]);
  });
});

import { expect, test } from "vitest";
import { chat as chatApi } from "../../src/apis/chat/index.js";
import { messages } from "../../src/apis/messages/index.js";
import { RawJson } from "../../src/json/raw-json.js";
import { fullSummaryOf } from "../../src/results/summary.js";
import { NO_USAGE } from "../../src/scoring/usage.js";
import { ask } from "../support/backends.js";
import { completion, startModelServer } from "../support/model-server.js";
import { numbered, project, sh } from "../support/run.js";
import { openStore } from "../support/store.js";

const chat = (more) => ({ prompt_tokens: 100, completion_tokens: 10, ...more });
const reasoned = (reasoning_tokens) => ({ completion_tokens_details: { reasoning_tokens } });

test.each([
  [
    "OpenAI",
    chat({ total_tokens: 110, ...reasoned(7), prompt_tokens_details: { cached_tokens: 80 } }),
    [100, 10, 80, 0],
  ],
  ["xAI", chat({ total_tokens: 117, ...reasoned(7) }), [100, 17, 0, 0]],
  ["one that gives no total", chat(reasoned(70)), [100, 80, 0, 0]],
  ["Gemini's chat completions", chat({ total_tokens: 500 }), [100, 400, 0, 0]],
  ["DeepSeek", chat({ prompt_cache_hit_tokens: 64 }), [100, 10, 64, 0]],
  [
    "OpenRouter",
    chat({ prompt_tokens_details: { cached_tokens: 5, cache_write_tokens: 90 } }),
    [100, 10, 5, 90],
  ],
  [
    "a gateway that counts the cache apart",
    chat({ total_tokens: 1010, cache_read_input_tokens: 900 }),
    [1000, 10, 900, 0],
  ],
  [
    "Anthropic",
    { input_tokens: 5, output_tokens: 10, cache_read_input_tokens: 80, cache_creation_input_tokens: 15 },
    [100, 10, 80, 15],
  ],
  ["embeddings", { prompt_tokens: 100, total_tokens: 100 }, [100, 0, 0, 0]],
  ["one that fills in zeros", { prompt_tokens: 0, completion_tokens: 0 }, []],
])("the tokens in, out, read and written, from %s", (server, usage, expected) => {
  const api = server === "Anthropic" ? messages : chatApi;
  expect(Object.values(api.usageOf(RawJson.of({ usage })) ?? {})).toEqual(expected);
});

const CACHED = {
  prompt_tokens: 80_000,
  completion_tokens: 600,
  prompt_tokens_details: { cached_tokens: 70_000, cache_write_tokens: 4000 },
};

test.each([
  ["3,15,0.3,3.75", CACHED, 0.063, "exact", "cost 0.063"],
  ["3,15,0.3", CACHED, 0.06, "at_least", "cost at least 0.06"],
  ["3,15", CACHED, 0.249, "about", "cost about 0.249"],
  [
    "3,15",
    { ...CACHED, prompt_tokens_details: { cached_tokens: 1 } },
    0.249,
    "at_most",
    "cost at most 0.249",
  ],
  ["3,15", undefined, 0, "at_least", "cost at least 0"],
])("--price %s of %j is %d, %s", async (price, usage, cost, cost_is, words) => {
  const model = await startModelServer(() => ({ body: { ...completion(), usage } }));
  const { rows, stderr } = await project(numbered(1)).run([
    ...["--model", "m", "--model-url", model.url, "--price", price],
    ...sh(ask()),
  ]);
  expect(rows, stderr).toMatchObject([{ cost: expect.closeTo(cost, 9), cost_is }]);
  expect(stderr).toContain(`${words}\n`);
});

test.each(["3", "1,2,3,4,5", "3,15,", "3,-1"])("--price %s is refused", async (price) => {
  const { status, stderr } = await project(numbered(1)).run(["--price", price, "--", "true"]);
  expect([status, stderr]).toEqual([2, expect.stringContaining("--price")]);
});

test("a control call is in the cost and in none of the agent's figures, and the judge makes the cost a floor", async () => {
  const store = openStore();
  const spec = { recipe: { settings: {} }, rules: { price: [1e6, 0] } };
  const run = await store.write(() => store.runs.create("run", spec, 0, false));
  async function after(more) {
    const usage = { ...NO_USAGE, prompt_tokens: 5 };
    const facts = { last: { ending: "whole" }, usage, unreportedTokens: 0, ...more };
    await store.write(() => store.modelTallies.add(run.id, { facts, latencyMs: 1 }));
    return fullSummaryOf(store, run).usage;
  }
  const agents = { calls: 0, prompt_tokens: 0 };
  expect(await after({ isControl: true })).toMatchObject({ ...agents, cost: 5, cost_is: "exact" });
  expect(await after({ isJudge: true })).toMatchObject({ ...agents, cost: 5, cost_is: "at_least" });
  expect(await after({ isControl: true, usage: NO_USAGE, unreportedTokens: 2 })).toMatchObject({
    ...agents,
    ...{ control_calls: 2, judge_calls: 1, cost: 7, cost_is: "about" },
  });
});

import { expect, test } from "vitest";
import { contextInList } from "../../src/app/model-context.js";
import { startModelServer } from "../support/model-server.js";
import { project } from "../support/run.js";

test.each([
  [
    "vLLM and SGLang",
    [
      { id: "other", max_model_len: 1 },
      { id: "m", max_model_len: 4096 },
    ],
    4096,
  ],
  [
    "a LoRA adapter",
    [
      { id: "base", max_model_len: 4096 },
      { id: "m", parent: "base", max_model_len: null },
    ],
    4096,
  ],
  ["llama.cpp", [{ id: "m.gguf", meta: { n_ctx: 4096, n_ctx_train: 131_072 } }], 4096],
  ["an older llama.cpp", [{ id: "m.gguf", meta: { n_ctx_train: 131_072 } }], undefined],
  [
    "OpenRouter",
    [
      { id: "other", context_length: null },
      { id: "m", context_length: 4096 },
    ],
    4096,
  ],
  [
    "other models",
    [
      { id: "a", max_model_len: 1 },
      { id: "b", max_model_len: 2 },
    ],
    undefined,
  ],
])("the context size in a list of %s", (_, data, tokens) => {
  expect(contextInList({ data }, "m")).toBe(tokens);
});

const part = (divisor) => `\${REINS_MODEL_CONTEXT/${divisor}}`;
const PROFILE = {
  command: ["node", "-p", "process.env.SETTINGS + process.argv[1]", "--"],
  prompt_flag: "--ask",
  env: { SETTINGS: { kept: {}, limit: { whole: part(1), third: part(3) } } },
};

async function runWith(models, ...flags) {
  const model = await startModelServer(undefined, models);
  const { run, write } = project([{ question: "{{a}} $(b)" }]);
  write("mine.json", JSON.stringify(PROFILE));
  const agent = ["--profile", "mine.json", "--prompt", "{{question}}", "--no-sandbox"];
  return run([...agent, "--model", "m", "--model-url", model.url, ...flags]);
}

test.each([
  [[{ id: "m", max_model_len: 1000 }], [], ',"limit":{"whole":1000,"third":333}'],
  [[{ id: "m", max_model_len: 1000 }], ["--model-context", "30"], ',"limit":{"whole":30,"third":10}'],
  [[], [], ""],
])("with the models %j and %j, a profile has %j", async (models, flags, limit) => {
  const { rows, stderr } = await runWith(models, "--permissions", "allow", ...flags);
  expect(rows[0]?.output, stderr).toBe(`{"kept":{}${limit}}--ask={{a}} $(b)\n`);
});

test("an agent that never asks runs without a sandbox only if all is allowed", async () => {
  const { status, stderr } = await runWith([]);
  expect([status, stderr]).toEqual([2, expect.stringContaining("it needs --permissions allow")]);
});

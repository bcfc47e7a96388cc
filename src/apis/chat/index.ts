// OpenAI's chat completions, with the text completions and embeddings that the same servers have.
import { textOf } from "../../json/values.js";
import type { Api, Operation } from "../api.js";
import { OPENAI } from "./openai.js";
import { choicesOf, read, usageOf } from "./read.js";
import { ChunkAssembler, chatChunksOf, hasToken, textChunksOf } from "./stream.js";

const SAMPLING = { temperature: "temperature", topP: "top_p", seed: "seed" };

export const chatCompletions: Operation = {
  path: "chat/completions",
  summary: "Forward and record a chat completion",
  purpose: "generation",
  answerFields: ["choices.0"],
  sampling: { ...SAMPLING, maxOutputTokens: ["max_tokens", "max_completion_tokens"] },
  control: {
    path: "chat/completions",
    conversation: [
      ...["tools", "tool_choice", "parallel_tool_calls", "functions", "function_call"],
      ...["prediction", "continue_final_message", "add_generation_prompt"],
    ],
    ask: (content) => ({ messages: [{ role: "user", content }], stream: true }),
    hasToken,
  },
  asChunks: chatChunksOf,
};

export const textCompletions: Operation = {
  path: "completions",
  summary: "Forward and record a text completion",
  purpose: "generation",
  answerFields: ["choices.0"],
  sampling: { ...SAMPLING, maxOutputTokens: ["max_tokens"] },
  control: {
    path: "completions",
    conversation: ["suffix"],
    ask: (prompt) => ({ prompt, stream: true }),
    hasToken,
  },
  asChunks: textChunksOf,
};

const embeddings: Operation = {
  path: "embeddings",
  summary: "Forward and record a request for embeddings",
  purpose: "embedding",
  answerFields: ["data"],
};

export const chat: Api = {
  ...OPENAI,
  name: "chat",
  operations: [chatCompletions, textCompletions, embeddings],
  models: {
    describe: (id) => ({ id, object: "model", created: 0, owned_by: "reins" }),
    page: () => ({ object: "list" }),
  },
  resembles: () => true,
  read,
  choicesOf,
  finishReasonsOf: (response) =>
    response
      .get("choices")
      ?.elements()
      .map((choice) => textOf(choice.get("finish_reason"))) ?? [],
  usageOf,
  assembler: (operation, choices) =>
    new ChunkAssembler(operation === chatCompletions ? "chat.completion" : "text_completion", choices),
  errorInStream: (failure) => ({ event: "error", data: JSON.stringify(OPENAI.errorBody(failure)) }),
};

// OpenAI's Responses API.
import { textOf } from "../../json/values.js";
import type { Api, Operation } from "../api.js";
import { OPENAI } from "../chat/openai.js";
import { choicesOf, read, usageOf } from "./read.js";
import { settingsOf } from "./settings.js";
import { ResponseAssembler } from "./stream.js";
import { ResponsesWriter } from "./writer.js";

const GENERATION = {
  purpose: "generation",
  answerFields: ["output"],
  control: {
    path: "responses",
    conversation: [
      ...["instructions", "prompt", "previous_response_id", "conversation"],
      ...["tools", "tool_choice", "parallel_tool_calls"],
    ],
    ask: (content) => ({ input: [{ role: "user", content }], stream: true }),
    hasToken: (event) => (event.get("delta") ?? event.get("item")) !== undefined,
  },
} satisfies Partial<Operation>;
const LOOKUP = { purpose: "lookup", answerFields: [] } satisfies Partial<Operation>;

const OPERATIONS: Operation[] = [
  {
    ...GENERATION,
    path: "responses",
    summary: "Forward and record a call to OpenAI's Responses API",
    sampling: { temperature: "temperature", topP: "top_p", maxOutputTokens: ["max_output_tokens"] },
    translated: "generation",
  },
  { ...GENERATION, path: "responses/compact", summary: "Forward and record a compaction" },
  {
    ...LOOKUP,
    path: "responses/input_tokens",
    summary: "Forward a count of a response's input tokens",
    translated: (input_tokens) => ({ object: "response.input_tokens", input_tokens }),
  },
  { ...LOOKUP, method: "GET", path: "responses/:name", summary: "Read a stored response" },
  {
    ...LOOKUP,
    method: "GET",
    path: "responses/:name/input_items",
    summary: "Read a stored response's input",
  },
  { ...LOOKUP, method: "DELETE", path: "responses/:name", summary: "Delete a stored response" },
  { ...LOOKUP, path: "responses/:name/cancel", summary: "Cancel a response in the background" },
];

export const responses: Api = {
  ...OPENAI,
  name: "responses",
  operations: OPERATIONS,
  // A request for embeddings has an input too.
  resembles: (request, response) =>
    Boolean(response.get("output") ?? (!response.get("data") && request.get("input"))),
  read,
  choicesOf,
  finishReasonsOf: (response) => [
    textOf(response.get("incomplete_details", "reason") ?? response.get("status")),
  ],
  usageOf,
  storedAs: (response) => textOf(response.get("id")),
  assembler: () => new ResponseAssembler(),
  errorInStream(failure) {
    const [type, body] = ["response.failed", OPENAI.errorBody(failure)];
    const response = { object: "response", status: "failed", output: [], ...body };
    return { event: type, data: JSON.stringify({ type, ...body, response }) };
  },
  // A copy of the tools, since a slice would keep the whole request's text alive.
  translation: {
    settingsOf,
    hasPrefills: false,
    writer: (model, tools) => new ResponsesWriter(model, structuredClone(tools)),
  },
};

import { RawJson } from "../../json/raw-json.js";
import type { Assembler, Dialect } from "./dialect.js";

const LAST_EVENTS = ["response.completed", "response.incomplete", "response.failed", "error"];

export const responses: Dialect = {
  vendor: "openai",
  path: "responses",
  summary: "Forward and record a call to OpenAI's Responses API",
  purpose: "generation",
  answerFields: ["output"],
  sampling: { temperature: "temperature", topP: "top_p", maxOutputTokens: ["max_output_tokens"] },
  control: {
    api: "responses",
    path: "responses",
    conversation: [
      ...["instructions", "prompt", "previous_response_id", "conversation"],
      ...["tools", "tool_choice", "parallel_tool_calls"],
    ],
    ask: (content) => ({ input: [{ role: "user", content }], stream: true }),
    hasToken: (event) => (event.get("delta") ?? event.get("item")) !== undefined,
  },
  assembler: () => new ResponseAssembler(),
};

const lookup: Dialect = { ...responses, purpose: "lookup", answerFields: [], sampling: undefined };

export const responsesOthers: readonly Dialect[] = [
  {
    ...responses,
    path: "responses/compact",
    summary: "Forward and record a compaction",
    sampling: undefined,
  },
  { ...lookup, path: "responses/input_tokens", summary: "Forward a count of a response's input tokens" },
  { ...lookup, method: "GET", path: "responses/:name", summary: "Read a stored response" },
  {
    ...lookup,
    method: "GET",
    path: "responses/:name/input_items",
    summary: "Read a stored response's input",
  },
  { ...lookup, method: "DELETE", path: "responses/:name", summary: "Delete a stored response" },
  { ...lookup, path: "responses/:name/cancel", summary: "Cancel a response in the background" },
];

/** The last event carries the whole response. Items are gathered too, for a stream that breaks or omits them. */
class ResponseAssembler implements Assembler {
  progress: Assembler["progress"] = "open";
  #response = new RawJson("{}");
  readonly #items: RawJson[] = [];

  add(event: RawJson): void {
    const type = event.get("type")?.asText() ?? "";
    const item = event.get("item");
    this.#response = event.get("response") ?? this.#response;
    if (type === "response.output_item.done" && item) this.#items.push(item);
    if (type === "error") this.#response = this.#response.with({ error: event.get("error") ?? event });
    if (LAST_EVENTS.includes(type)) this.progress = "ended";
  }

  result(): RawJson {
    return this.#response.get("output", 0) ? this.#response : this.#response.with({ output: this.#items });
  }
}

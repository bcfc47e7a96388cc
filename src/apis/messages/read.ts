import type { RawJson } from "../../json/raw-json.js";
import { isPresent, textOf } from "../../json/values.js";
import type { Usage } from "../../scoring/usage.js";
import {
  END_OF_ANSWER,
  type Item,
  type NeutralRequest,
  type Part,
  type Tool,
  unknownPart,
} from "../neutral.js";
import { tokensAt, unlessZero } from "../usage.js";

export const read = (request: RawJson): NeutralRequest => ({
  items: () => requestItems(request),
  tools: () => request.get("tools")?.elements().map(toolOf) ?? [],
});

function* requestItems(request: RawJson): Generator<Item> {
  const system = partsOf(request.get("system"));
  if (system.length > 0) yield { kind: "message", role: "system", parts: system };
  for (const message of request.get("messages")?.eachElement() ?? []) {
    const [role, content] = [textOf(message.get("role")), message.get("content")];
    if (role === "assistant") {
      yield* answerIn(content);
      yield END_OF_ANSWER;
      continue;
    }
    const parts = content?.kind === "array" ? [] : partsOf(content);
    for (const block of content?.elements() ?? []) {
      if (block.get("type")?.text === '"tool_result"') yield resultOf(block);
      else parts.push(partOf(block));
    }
    if (parts.length > 0) yield { kind: "message", role, parts };
  }
}

export function choicesOf(response: RawJson): Item[][] {
  const content = response.get("content");
  return content ? [[{ kind: "text", text: "" }, ...answerIn(content)]] : [];
}

const answerIn = (content: RawJson | undefined): Item[] =>
  content?.kind === "array" ? content.elements().map(answerItemOf) : [{ kind: "text", text: content }];

function answerItemOf(block: RawJson): Item {
  const type = textOf(block.get("type"));
  if (type === "text") return { kind: "text", text: block.get("text") };
  if (type === "thinking") return { kind: "reasoning", text: block.get("thinking") };
  const untranslatable = type === "tool_use" ? undefined : `a "${type}" block`;
  if (type === "redacted_thinking") return { kind: "reasoning", text: "[encrypted]", untranslatable };
  if (type.endsWith("tool_use")) {
    const [id, name] = [textOf(block.get("id")), textOf(block.get("name"))];
    return { kind: "call", id, name, arguments: block.get("input"), untranslatable };
  }
  // Of a tool that the server ran within its answer.
  if (type.endsWith("_tool_result"))
    return {
      kind: "result",
      id: textOf(block.get("tool_use_id")),
      parts: [{ text: block.get("content") }],
      untranslatable,
    };
  return { kind: "text", text: `[${type}]`, untranslatable };
}

const resultOf = (block: RawJson): Item => ({
  kind: "result",
  id: textOf(block.get("tool_use_id")),
  parts: partsOf(block.get("content")),
  isError: block.get("is_error")?.text === "true",
});

function partsOf(content: RawJson | undefined): Part[] {
  if (!isPresent(content)) return [];
  return content.kind === "array" ? content.elements().map(partOf) : [{ text: content }];
}

function partOf(block: RawJson): Part {
  const type = textOf(block.get("type"));
  if (type === "text") return { text: block.get("text") };
  // Its definition is among the request's tools, all of which a translation shows to the model.
  if (type === "tool_reference") return { text: `The tool ${textOf(block.get("tool_name"))} is loaded.` };
  if (type !== "image") return unknownPart(type, `a "${type}" block`);
  const [data, url] = [textOf(block.get("source", "data")), textOf(block.get("source", "url"))];
  const image = data ? `data:${textOf(block.get("source", "media_type"))};base64,${data}` : url;
  return image ? { image } : unknownPart(type, "an image that is given by its file_id");
}

function toolOf(tool: RawJson): Tool {
  const type = textOf(tool.get("type"));
  return {
    name: textOf(tool.get("name")) || type,
    description: tool.get("description"),
    parameters: tool.get("input_schema"),
    isStrict: tool.get("strict")?.text === "true",
    untranslatable: type && type !== "custom" ? `the tool "${type}"` : undefined,
  };
}

export function usageOf(response: RawJson): Usage | undefined {
  const usage = response.get("usage");
  // The totals leave out the steps that compact the context, which only this list has.
  const iterations = usage?.get("iterations")?.elements() ?? [];
  const count = (name: string): number =>
    (iterations.length > 0 ? iterations : [usage]).reduce((sum, step) => sum + tokensAt(step, name), 0);
  const [cached_tokens, cache_write_tokens] = [
    count("cache_read_input_tokens"),
    count("cache_creation_input_tokens"),
  ];
  const prompt_tokens = count("input_tokens") + cached_tokens + cache_write_tokens;
  return unlessZero({
    prompt_tokens,
    completion_tokens: count("output_tokens"),
    cached_tokens,
    cache_write_tokens,
  });
}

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

/** Where each of the API's own tools, such as the shell, a patch or a search, has its arguments. */
const ARGUMENTS = ["arguments", "input", "action", "operation", "queries", "code"];
/** The server runs these within its answer, and puts the result in the call's own item. */
const SERVER_TOOL = /^(web_search|file_search|code_interpreter|mcp|image_generation)_call$/;
const RESULTS = ["error", "output", "outputs", "results"];
const TEXT_PARTS = ["input_text", "output_text", "text", "refusal"];
const DETAILS = ['"low"', '"high"', '"auto"'];

export const read = (request: RawJson): NeutralRequest => ({
  items: () => requestItems(request),
  tools: () => toolsIn(request),
  storedAs: textOf(request.get("previous_response_id") ?? request.get("conversation")),
});

function* requestItems(request: RawJson): Generator<Item> {
  const [instructions, input] = [partsOf(request.get("instructions")), request.get("input")];
  if (instructions.length > 0) yield { kind: "message", role: "system", parts: instructions };
  if (input?.kind === "array") yield* itemsIn(input.eachElement());
  else if (isPresent(input)) yield { kind: "message", role: "user", parts: partsOf(input) };
}

export function choicesOf(response: RawJson): Item[][] {
  const output = response.get("output")?.elements() ?? [];
  return output.length > 0 ? [[...itemsIn(output)]] : [];
}

/** The reasoning, the text and each call of one answer are separate items. Text or reasoning after a text begins another. */
function* itemsIn(list: Iterable<RawJson>): Generator<Item> {
  let hasText = false;
  for (const given of list) {
    const items = itemsOf(given);
    const kind = items[0]?.kind;
    if (hasText && (kind === "text" || kind === "reasoning")) yield END_OF_ANSWER;
    yield* items;
    hasText = kind === "text" || (hasText && kind === "call" && items.length === 1);
  }
}

function itemsOf(item: RawJson): Item[] {
  const role = textOf(item.get("role"));
  const type = textOf(item.get("type")) || (role ? "message" : "item_reference");
  if (type === "additional_tools") return [{ kind: "tools", tools: toolsIn(item) }];
  if (type === "reasoning") return reasoningIn(item);
  if (type === "message" && role === "assistant") return answerIn(item.get("content"));
  if (type === "message") return [{ kind: "message", role, parts: partsOf(item.get("content")) }];
  const id = textOf(item.get("call_id") ?? item.get("id"));
  const untranslatable = /^(function|custom_tool)_call(_output)?$/.test(type)
    ? undefined
    : `a "${type}" item`;
  if (type.endsWith("_output")) {
    const output = item.get("output") ?? item.get("tools") ?? item.get("status");
    // A shell's or a search's results are records, and not parts.
    const isRecords = output?.get(0)?.kind === "object" && !output.get(0, "type") && untranslatable;
    return [
      { kind: "result", id, parts: isRecords ? [{ text: output.text }] : partsOf(output), untranslatable },
    ];
  }
  if (!type.endsWith("_call"))
    return [{ kind: "message", role: "user", parts: [{ text: `[${type}]` }], untranslatable }];
  const name = textOf(item.get("name")) || type.replace(/_call$/, "");
  const given = ARGUMENTS.map((member) => item.get(member)).find(isPresent);
  const [namespace, takesText] = [textOf(item.get("namespace")), type === "custom_tool_call"];
  const call: Item = { kind: "call", id, name, namespace, takesText, arguments: given, untranslatable };
  if (!SERVER_TOOL.test(type)) return [call];
  const text = item.get("result") ? "[image]" : RESULTS.map((member) => item.get(member)).find(isPresent);
  return [call, text ? { kind: "result", id, parts: [{ text }] } : END_OF_ANSWER];
}

const answerIn = (content: RawJson | undefined): Item[] =>
  partsOf(content).map((part, at) => {
    if ("image" in part) return { kind: "text", text: "[image]", untranslatable: "an image in an answer" };
    return { kind: content?.get(at, "refusal") ? "refusal" : "text", ...part };
  });

function reasoningIn(item: RawJson): Item[] {
  const parts = [item.get("content"), item.get("summary")].find((list) => list?.get(0))?.elements() ?? [];
  if (parts.length > 0 || !textOf(item.get("encrypted_content")))
    return parts.map((part) => ({ kind: "reasoning", text: part.get("text") }));
  return [
    { kind: "reasoning", text: "[encrypted]", untranslatable: 'reasoning that is only "encrypted_content"' },
  ];
}

function partsOf(content: RawJson | undefined): Part[] {
  if (!isPresent(content)) return [];
  if (content.kind !== "array") return [{ text: content }];
  return content.elements().map((part) => {
    const type = textOf(part.get("type"));
    if (TEXT_PARTS.includes(type)) return { text: part.get("text") ?? part.get("refusal") };
    if (type !== "input_image") return unknownPart(type, `an "${type}" part`);
    const image = textOf(part.get("image_url", "url") ?? part.get("image_url"));
    const detail = [part.get("detail")].find((raw) => DETAILS.includes(raw?.text ?? ""));
    return image ? { image, detail } : unknownPart("image", "an image that is given by its file_id");
  });
}

const toolsIn = (holder: RawJson, namespace?: string): Tool[] =>
  (holder.get("tools")?.elements() ?? []).flatMap((tool): Tool | Tool[] => {
    const type = textOf(tool.get("type"));
    const [name, description] = [textOf(tool.get("name")) || type, tool.get("description")];
    if (type === "namespace") return toolsIn(tool, name);
    if (type === "function")
      return {
        name,
        namespace,
        description,
        parameters: tool.get("parameters"),
        isStrict: tool.get("strict")?.text === "true",
      };
    if (type !== "custom") return { name, description, untranslatable: `the tool "${type}"` };
    const [grammar, syntax] = [
      textOf(tool.get("format", "definition")),
      textOf(tool.get("format", "syntax")),
    ];
    const rule = grammar && `\n\nThe input must follow this ${syntax} grammar:\n${grammar}`;
    return { name, namespace, description: textOf(description) + rule, takesText: true };
  });

export function usageOf(response: RawJson): Usage | undefined {
  const count = (...path: string[]): number => tokensAt(response.get("usage"), ...path);
  return unlessZero({
    prompt_tokens: count("input_tokens"),
    // xAI counts reasoning on top of the output.
    completion_tokens: Math.max(count("output_tokens"), count("total_tokens") - count("input_tokens")),
    cached_tokens: count("input_tokens_details", "cached_tokens"),
    cache_write_tokens: count("input_tokens_details", "cache_write_tokens"),
  });
}

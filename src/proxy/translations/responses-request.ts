import type { RawJson } from "../../json/raw-json.js";
import { isPresent, textOf } from "../../trajectory/answer.js";
import { imageOf } from "../../trajectory/messages.js";
import { ChatRequest, effortOf, namedTool, type Part, schemaFormat } from "./chat-request.js";
import { ResponsesWriter, type ToolOrigin } from "./responses-answer.js";
import { otherMembers, refuse, refuseMembers, type Translation } from "./translation.js";

/** Each needs a server that remembers. */
const REFUSED = [
  "previous_response_id",
  "conversation",
  "prompt",
  "background",
  "context_management",
  "top_logprobs",
];
/** They steer OpenAI's own service, and change nothing that a model reads or writes. */
const IDLE = [
  "store",
  "include",
  "metadata",
  "client_metadata",
  "service_tier",
  "prompt_cache_key",
  "prompt_cache_retention",
  "safety_identifier",
  "stream_options",
  "max_tool_calls",
];
const READ = [
  "model",
  "instructions",
  "input",
  "tools",
  "tool_choice",
  "max_output_tokens",
  "reasoning",
  "text",
  "truncation",
];
const TEXT_INPUT = { type: "object", properties: { input: { type: "string" } }, required: ["input"] };

/** OpenAI's Responses API. `temperature`, `top_p`, `parallel_tool_calls` and `stream` keep their names. */
export const fromResponses: Translation = (asked, model) => {
  refuseMembers(asked, REFUSED);
  if (asked.get("truncation")?.text === '"auto"') refuse('"truncation": "auto"');
  const chat = new ChatRequest();
  const origins = new Map<string, ToolOrigin>();
  const addTools = (holder: RawJson): void => {
    for (const tool of holder.get("tools")?.elements() ?? []) addTool(chat, origins, tool);
  };
  addTools(asked);
  chat.system(partsOf(asked.get("instructions")));
  const input = asked.get("input");
  if (input?.kind !== "array") chat.user(partsOf(input));
  for (const item of input?.elements() ?? []) {
    if (item.get("type")?.text === '"additional_tools"') addTools(item);
    else addItem(chat, item);
  }
  const settings = {
    max_tokens: asked.get("max_output_tokens"),
    tool_choice: choiceOf(asked.get("tool_choice")),
    reasoning_effort: effortOf(asked.get("reasoning", "effort")),
    verbosity: asked.get("text", "verbosity"),
    response_format: formatOf(asked.get("text", "format")),
  };
  return {
    chat: chat.build(settings, otherMembers(asked, [...READ, ...IDLE, ...REFUSED])),
    asked: chat.asked,
    writer: new ResponsesWriter(model, origins),
  };
};

/** Chat completions has one list of names. `functions` is the namespace of those that have none. */
const flatName = (name: string, namespace: string | undefined): string =>
  namespace && namespace !== "functions" ? `${namespace}__${name}` : name;

const nameOf = (item: RawJson): string => flatName(textOf(item.get("name")), textOf(item.get("namespace")));

function addTool(
  chat: ChatRequest,
  origins: Map<string, ToolOrigin>,
  tool: RawJson,
  namespace?: string,
): void {
  const type = textOf(tool.get("type"));
  // A copy, since a slice would keep the whole request's text alive.
  const own = String(tool.get("name")?.value());
  if (type === "namespace") {
    for (const inner of tool.get("tools")?.elements() ?? []) addTool(chat, origins, inner, own);
    return;
  }
  if (type !== "function" && type !== "custom") refuse(`the tool "${type}"`);
  const name = flatName(own, namespace);
  origins.set(name, { name: own, namespace, isCustom: type === "custom" });
  if (type === "function") {
    chat.tool({
      name,
      description: tool.get("description"),
      parameters: tool.get("parameters"),
      strict: tool.get("strict")?.value(),
    });
    return;
  }
  const grammar = textOf(tool.get("format", "definition"));
  const rule =
    grammar && `\n\nThe input must follow this ${textOf(tool.get("format", "syntax"))} grammar:\n${grammar}`;
  chat.tool({ name, description: textOf(tool.get("description")) + rule, parameters: TEXT_INPUT });
}

function addItem(chat: ChatRequest, item: RawJson): void {
  const type = textOf(item.get("type")) || (item.get("role") ? "message" : "item_reference");
  const id = textOf(item.get("call_id"));
  if (type === "message") addMessage(chat, textOf(item.get("role")), partsOf(item.get("content")));
  else if (type === "function_call") chat.call(id, nameOf(item), item.get("arguments"));
  else if (type === "custom_tool_call")
    chat.call(id, nameOf(item), JSON.stringify({ input: textOf(item.get("input")) }));
  else if (type === "function_call_output" || type === "custom_tool_call_output")
    chat.result(id, partsOf(item.get("output")));
  else if (type === "reasoning") addReasoning(chat, item);
  else refuse(`a "${type}" item`);
}

function addMessage(chat: ChatRequest, role: string, parts: Part[]): void {
  if (role === "system" || role === "developer") chat.system(parts);
  else if (role === "user") chat.user(parts);
  else if (role !== "assistant") refuse(`the role "${role}"`);
  else
    for (const part of parts) chat.say("text", "text" in part ? part.text : refuse("an image in an answer"));
}

function addReasoning(chat: ChatRequest, item: RawJson): void {
  const parts = [item.get("content"), item.get("summary")].find((list) => list?.get(0))?.elements() ?? [];
  if (parts.length === 0 && textOf(item.get("encrypted_content")))
    refuse('reasoning that is only "encrypted_content"');
  for (const part of parts) chat.say("reasoning", part.get("text"));
}

function partsOf(content: RawJson | undefined): Part[] {
  if (!isPresent(content)) return [];
  if (content.kind !== "array") return [{ text: content }];
  return content.elements().map((part) => {
    const type = textOf(part.get("type"));
    if (["input_text", "output_text", "text", "refusal"].includes(type))
      return { text: part.get("text") ?? part.get("refusal") };
    if (type !== "input_image") return refuse(`an "${type}" part`);
    const detail = [part.get("detail")].find((raw) =>
      ['"low"', '"high"', '"auto"'].includes(raw?.text ?? ""),
    );
    return { image: imageOf(part) ?? refuse("an image that is given by its file_id"), detail };
  });
}

function choiceOf(choice: RawJson | undefined): unknown {
  if (choice?.kind !== "object") return choice;
  return choice.get("name")
    ? namedTool(nameOf(choice))
    : refuse(`the tool_choice ${choice.get("type")?.text}`);
}

function formatOf(format: RawJson | undefined): unknown {
  if (format?.get("type")?.text === '"text"') return undefined;
  if (!format?.get("schema")) return format;
  return schemaFormat(format.get("schema"), Object.fromEntries(otherMembers(format, ["type", "schema"])));
}

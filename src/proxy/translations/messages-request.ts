import type { RawJson } from "../../json/raw-json.js";
import { isPresent, textOf } from "../../trajectory/answer.js";
import { imageOf } from "../../trajectory/messages.js";
import { argumentsOf, ChatRequest, effortOf, namedTool, type Part, schemaFormat } from "./chat-request.js";
import { MessagesWriter } from "./messages-answer.js";
import { otherMembers, refuse, refuseMembers, type Translation } from "./translation.js";

const REFUSED = ["mcp_servers", "container"];
/** They steer Anthropic's own service, and change nothing that a model reads or writes. */
const IDLE = ["metadata", "service_tier", "cache_control", "inference_geo", "speed"];
const READ = [
  "model",
  "system",
  "messages",
  "tools",
  "tool_choice",
  "stop_sequences",
  "thinking",
  "output_config",
  "output_format",
  "context_management",
];

/** Anthropic's Messages API. `max_tokens`, `temperature`, `top_p`, `top_k` and `stream` keep their names. */
export const fromMessages: Translation = (asked, model) => {
  refuseMembers(asked, REFUSED);
  for (const edit of asked.get("context_management", "edits")?.elements() ?? []) {
    if (edit.get("keep")?.text !== '"all"') refuse(`the context_management edit ${edit.get("type")?.text}`);
  }
  const chat = new ChatRequest();
  chat.system(partsOf(asked.get("system")));
  for (const message of asked.get("messages")?.elements() ?? []) addMessage(chat, message);
  for (const tool of asked.get("tools")?.elements() ?? []) {
    const type = textOf(tool.get("type"));
    if (type && type !== "custom") refuse(`the tool "${type}"`);
    chat.tool({
      name: tool.get("name"),
      description: tool.get("description"),
      parameters: tool.get("input_schema"),
      strict: tool.get("strict")?.value(),
    });
  }
  const choice = asked.get("tool_choice");
  const choiceType = textOf(choice?.get("type"));
  const schema = asked.get("output_config", "format", "schema") ?? asked.get("output_format", "schema");
  const settings = {
    stop: asked.get("stop_sequences"),
    tool_choice:
      choiceType === "tool"
        ? namedTool(choice?.get("name"))
        : choiceType === "any"
          ? "required"
          : choiceType || undefined,
    parallel_tool_calls: choice?.get("disable_parallel_tool_use")?.text === "true" ? false : undefined,
    reasoning_effort:
      asked.get("thinking", "type")?.text === '"disabled"'
        ? "none"
        : effortOf(asked.get("output_config", "effort"), asked.get("thinking", "budget_tokens")),
    ...chat.prefill(),
    response_format: schema && schemaFormat(schema),
  };
  return {
    chat: chat.build(settings, otherMembers(asked, [...READ, ...IDLE, ...REFUSED])),
    asked: chat.asked,
    writer: new MessagesWriter(model),
  };
};

function addMessage(chat: ChatRequest, message: RawJson): void {
  const [role, content] = [textOf(message.get("role")), message.get("content")];
  if (role === "system") {
    chat.system(partsOf(content));
  } else if (role === "assistant") {
    if (content?.kind !== "array") chat.say("text", content);
    for (const block of content?.elements() ?? []) addAnswerBlock(chat, block);
  } else if (role === "user") {
    const isResult = (block: RawJson): boolean => block.get("type")?.text === '"tool_result"';
    const blocks = content?.elements() ?? [];
    for (const block of blocks.filter(isResult)) addResult(chat, block);
    chat.user(
      content?.kind === "array" ? blocks.filter((block) => !isResult(block)).map(partOf) : partsOf(content),
    );
  } else {
    refuse(`the role "${role}"`);
  }
}

function addAnswerBlock(chat: ChatRequest, block: RawJson): void {
  const type = textOf(block.get("type"));
  if (type === "text") chat.say("text", block.get("text"));
  else if (type === "thinking") chat.say("reasoning", block.get("thinking"));
  else if (type === "tool_use")
    chat.call(textOf(block.get("id")), textOf(block.get("name")), argumentsOf(block.get("input")));
  else refuse(`a "${type}" block`);
}

function addResult(chat: ChatRequest, block: RawJson): void {
  const parts = partsOf(block.get("content"));
  // Chat completions has no mark for a tool that failed.
  const needsMark = block.get("is_error")?.text === "true" && !/error/i.test(textOf(block.get("content")));
  chat.result(textOf(block.get("tool_use_id")), needsMark ? [{ text: "Error:" }, ...parts] : parts);
}

function partsOf(content: RawJson | undefined): Part[] {
  if (!isPresent(content)) return [];
  return content.kind === "array" ? content.elements().map(partOf) : [{ text: content }];
}

function partOf(block: RawJson): Part {
  const type = textOf(block.get("type"));
  if (type === "text") return { text: block.get("text") };
  // Its definition is among the request's tools, all of which the model is shown.
  if (type === "tool_reference") return { text: `The tool ${textOf(block.get("tool_name"))} is loaded.` };
  if (type === "image") return { image: imageOf(block) ?? refuse("an image that is given by its file_id") };
  return refuse(`a "${type}" block`);
}

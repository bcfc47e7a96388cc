import type { RawJson } from "../json/raw-json.js";
import type { Message, ToolCall } from "../schemas/steps.js";
import { isPresent, textOf } from "./answer.js";

export interface Tool {
  name: string;
  description?: RawJson;
  parameters?: RawJson;
}

/** In order, and read only as far as they are asked for. */
export function* requestMessages(request: RawJson | undefined): Generator<Message> {
  const system =
    request?.get("system") ?? request?.get("instructions") ?? request?.get("systemInstruction", "parts");
  if (textOf(system)) yield* fromContent("system", system);
  const turns =
    request?.get("messages") ?? request?.get("input") ?? request?.get("contents") ?? request?.get("prompt");
  if (turns?.get(0)?.kind !== "object") yield* isPresent(turns) ? fromContent("user", turns) : [];
  else if (request?.get("input")) yield* joinedItems(turns.elements());
  else for (const turn of turns.elements()) yield* fromItem(turn);
}

export const isInstruction = ({ role }: Message): boolean => role === "system" || role === "developer";

/** The messages before the first answer. */
export function openingOf(request: RawJson | undefined): Message[] {
  const opening: Message[] = [];
  for (const message of requestMessages(request)) {
    if (message.role === "assistant") break;
    opening.push(message);
  }
  return opening;
}

/** The messages of each choice. */
export function answerChoices(response: RawJson | undefined): Message[][] {
  const choices = (response?.get("choices") ?? response?.get("candidates"))?.elements();
  if (choices) {
    return choices.map((choice) => {
      const item = choice.get("message") ?? choice.get("content");
      return item ? fromItem(item, "assistant") : fromContent("assistant", choice.get("text"));
    });
  }
  if (response?.get("content")) return [fromItem(response, "assistant")];
  const output = response?.get("output")?.elements() ?? [];
  return output.length > 0 ? [[...joinedItems(output)]] : [];
}

export function toolsOf(request: RawJson | undefined): Tool[] {
  const declared = request?.get("tools")?.elements() ?? [];
  return declared
    .flatMap(
      (tool) =>
        (tool.get("functionDeclarations") ?? tool.get("tools"))?.elements() ?? [tool.get("function") ?? tool],
    )
    .map((tool) => ({
      name: textOf(tool.get("name") ?? tool.get("type")),
      description: tool.get("description"),
      parameters: tool.get("parameters") ?? tool.get("input_schema") ?? tool.get("parametersJsonSchema"),
    }));
}

/** The Responses API has an item each for the reasoning, the text and the calls of one answer. */
function* joinedItems(items: readonly RawJson[]): Generator<Message> {
  let answer: Message | undefined;
  for (const message of lazily(items)) {
    if (answer && message.role === "assistant" && !(answer.text && (message.text || message.reasoning))) {
      answer.text += message.text;
      for (const call of message.tool_calls) answer.tool_calls.push(call);
      for (const field of ["reasoning", "refusal"] as const) addTo(answer, field, message[field]);
      continue;
    }
    if (answer) yield answer;
    answer = message.role === "assistant" ? message : undefined;
    if (!answer) yield message;
  }
  if (answer) yield answer;
}

function* lazily(items: readonly RawJson[]): Generator<Message> {
  for (const item of items) yield* fromItem(item);
}

const blank = (role: string): Message => ({ role, text: "", tool_calls: [] });

function addTo(message: Message, field: "text" | "reasoning" | "refusal", text: string | undefined): void {
  if (text) message[field] = message[field] ? `${message[field]}\n${text}` : text;
}

/** Reads a message of chat completions, Messages or Gemini, or an item of Responses. */
function fromItem(item: RawJson, usualRole = "user"): Message[] {
  const type = textOf(item.get("type"));
  if (type.endsWith("_output"))
    return [
      toolResult(
        item.get("call_id") ?? item.get("id"),
        item.get("output") ?? item.get("tools") ?? item.get("status"),
      ),
    ];
  if (type.endsWith("_call")) return [{ ...blank("assistant"), tool_calls: [toolCall(item)] }];
  if (type === "reasoning") {
    const [content, summary] = [item.get("content"), item.get("summary")].map(
      (parts) => fromContent("", parts)[0]?.text,
    );
    return [{ ...blank("assistant"), reasoning: content || summary || "[encrypted]" }];
  }
  const content = item.get("content") ?? item.get("parts");
  if (!content && !item.get("role") && type) return [{ ...blank(usualRole), text: `[${type}]` }];

  const role = textOf(item.get("role")) || usualRole;
  const messages = fromContent(role === "model" ? "assistant" : role, content);
  const own = messages.at(-1) ?? blank(role);
  const calls = item.get("tool_calls")?.elements() ?? [item.get("function_call")].filter(isPresent);
  for (const call of calls) own.tool_calls.push(toolCall(call));
  addTo(own, "reasoning", textOf(item.get("reasoning_content")) || textOf(item.get("reasoning")));
  addTo(own, "refusal", textOf(item.get("refusal")));
  if (isPresent(item.get("tool_call_id"))) own.tool_call_id = textOf(item.get("tool_call_id"));
  return messages;
}

/** The results of tools that it holds, and then the rest. */
function fromContent(role: string, content: RawJson | undefined): Message[] {
  if (content?.kind !== "array" || /^\[\s*[\d[]/.test(content.text))
    return [{ ...blank(role), text: textOf(content) }];
  const message = blank(role);
  const results: Message[] = [];
  for (const part of content.elements()) {
    const response = part.get("functionResponse");
    if (response)
      results.push(
        toolResult(response.get("id"), response.get("response", "output") ?? response.get("response")),
      );
    else if (part.get("type")?.text === '"tool_result"')
      results.push(toolResult(part.get("tool_use_id"), part.get("content")));
    else addPart(message, part);
  }
  return results.length > 0 && !message.text ? results : [...results, message];
}

function addPart(message: Message, part: RawJson): void {
  const type = textOf(part.get("type"));
  const call = part.get("functionCall") ?? (type.endsWith("tool_use") ? part : undefined);
  const image = imageOf(part);
  if (call) message.tool_calls.push(toolCall(call));
  else if (type === "refusal") addTo(message, "refusal", textOf(part.get("refusal")));
  else if (type === "redacted_thinking") addTo(message, "reasoning", "[encrypted]");
  else if (type === "thinking" || part.get("thought")?.text === "true")
    addTo(message, "reasoning", textOf(part.get("thinking") ?? part.get("text")));
  else if (part.kind !== "object" || part.get("text"))
    addTo(message, "text", textOf(part.get("text") ?? part));
  else if (type.endsWith("_tool_result")) addTo(message, "text", `[${type}] ${textOf(part.get("content"))}`);
  else addTo(message, "text", `[${image ? "image" : type || [...part.members().keys()].join(", ")}]`);
  if (!image) return;
  message.images ??= [];
  message.images.push(image);
}

/** The address of the image that a part holds, in any API. */
export function imageOf(part: RawJson): string | undefined {
  const linked = part.get("image_url", "url") ?? part.get("image_url");
  if (isPresent(linked)) return linked.asText();
  const isAnthropic = part.get("type")?.text === '"image"';
  const source = isAnthropic ? part.get("source") : (part.get("inlineData") ?? part.get("fileData"));
  const mediaType = textOf(source?.get("media_type") ?? source?.get("mimeType"));
  if (!isAnthropic && !mediaType.startsWith("image/")) return undefined;
  const data = textOf(source?.get("data"));
  return data
    ? `data:${mediaType};base64,${data}`
    : textOf(source?.get("url") ?? source?.get("fileUri")) || undefined;
}

function toolResult(id: RawJson | undefined, content: RawJson | undefined): Message {
  // A shell's or a search's results are records, and not parts.
  const isRecords = content?.get(0)?.kind === "object" && !content.get(0, "type");
  const message = isRecords ? { ...blank("tool"), text: content.text } : fromContent("tool", content).at(-1);
  return { ...(message ?? blank("tool")), tool_call_id: textOf(id) };
}

/** Responses' own tools, such as the shell, a patch or a search, are named by their type. */
function toolCall(item: RawJson): ToolCall {
  const call = item.get("function") ?? item.get("custom") ?? item;
  const given = ["arguments", "input", "args", "action", "operation", "queries", "code"].map((name) =>
    call.get(name),
  );
  return {
    id: textOf(item.get("call_id") ?? item.get("id")),
    name: textOf(call.get("name")) || textOf(item.get("type")).replace(/_call$/, ""),
    arguments: textOf(given.find(isPresent)),
  };
}

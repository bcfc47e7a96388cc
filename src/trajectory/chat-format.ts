import { parseOrUndefined, type RawJson } from "../json/raw-json.js";
import type { Message, ToolCall } from "../schemas/steps.js";
import type { History } from "./conversation.js";

/** Chat templates and ATIF take a call's arguments only as an object. */
export function argumentsObject({ arguments: text }: ToolCall): RawJson | { input: string } {
  const parsed = parseOrUndefined(text.trim() || "{}");
  return parsed?.kind === "object" ? parsed : { input: text };
}

/** A history as Transformers' chat templates take it, and so TRL's SFT trainer. */
export function inChatFormat({ messages, tools }: History): { messages: object[]; tools: RawJson } {
  const names = new Map<string | undefined, string>();
  const converted = messages.map((message) => {
    const { role, reasoning, tool_calls, tool_call_id } = message;
    for (const { id, name } of tool_calls) names.set(id, name);
    const calls = tool_calls.map((call) => ({
      id: call.id,
      type: "function",
      function: { name: call.name, arguments: argumentsObject(call) },
    }));
    return {
      role: role === "developer" ? "system" : role,
      content: contentOf(message),
      reasoning_content: reasoning === "[encrypted]" ? undefined : reasoning,
      tool_calls: calls.length > 0 ? calls : undefined,
      name: role === "tool" ? names.get(tool_call_id) : undefined,
      tool_call_id,
    };
  });
  return { messages: converted, tools };
}

function contentOf({ text, refusal, images }: Message): string | object[] {
  if (!images) return text || refusal || "";
  const left = [...images];
  return text
    .split(/\n?^(\[image\])$\n?/m)
    .filter(Boolean)
    .map((piece) =>
      piece === "[image]" && left.length > 0
        ? { type: "image", url: left.shift() }
        : { type: "text", text: piece },
    );
}

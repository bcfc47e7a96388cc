import type { RawJson } from "../json/raw-json.js";
import { MODEL_REQUEST, type RolloutEvent } from "../rollout/event.js";

const TEXT_LENGTH_MAX = 20_000;
const MESSAGES_MAX = 200;

/** One message, whichever API carried it. */
export interface Message {
  role: string;
  text: string;
  tool_calls: { name: string; arguments: string }[];
}

export type Step = { timestamp: number } & (
  | {
      type: "call";
      model: string;
      http_status: number | null;
      latency_ms: number | null;
      prompt_tokens: number | null;
      completion_tokens: number | null;
      /** What the request adds to an earlier call. */
      messages: Message[];
      answer: Message[];
      error: string | null;
    }
  | { type: "event"; name: string; data: string }
);

export interface StepPage {
  steps: Step[];
  next_offset: number;
}

const cut = (text: string): string =>
  text.length > TEXT_LENGTH_MAX ? `${text.slice(0, TEXT_LENGTH_MAX)}…` : text;
const textOf = (raw: RawJson | undefined): string => (!raw || raw.kind === "null" ? "" : raw.asText());
const numberOf = (raw: RawJson | undefined): number | null =>
  raw?.kind === "number" ? (raw.value() as number | null) : null;
const isSame = (a: Message, b: Message | undefined): boolean => JSON.stringify(a) === JSON.stringify(b);

/** Each request repeats the history, so a step keeps only what no earlier one has shown. */
export function* stepsOf(events: Iterable<RolloutEvent>, historiesMax: number): Generator<Step> {
  // More than one, because agents make side calls, such as for a title.
  const histories: Message[][] = [];
  for (const { event_type, timestamp, data } of events) {
    if (event_type !== MODEL_REQUEST) {
      yield { type: "event", timestamp, name: event_type, data: cut(data.text) };
      continue;
    }
    const [request, response] = [data.get("request"), data.get("response")];
    const [messages, answer] = [requestMessages(request), answerMessages(response)];
    const sharedWith = (history: Message[]): number => {
      const differsAt = messages.findIndex((message, index) => !isSame(message, history[index]));
      return differsAt < 0 ? messages.length : differsAt;
    };
    const shown = Math.max(0, ...histories.map(sharedWith));
    if (histories.push([...messages, ...answer]) > historiesMax) histories.shift();

    const usage = response?.get("usage");
    const error = response?.get("error");
    yield {
      type: "call",
      timestamp,
      model: cut(textOf(data.get("model") ?? request?.get("model"))),
      http_status: numberOf(data.get("http_status")),
      latency_ms: numberOf(data.get("latency_ms")),
      prompt_tokens: numberOf(usage?.get("prompt_tokens") ?? usage?.get("input_tokens")),
      completion_tokens: numberOf(usage?.get("completion_tokens") ?? usage?.get("output_tokens")),
      messages: messages.slice(shown).slice(-MESSAGES_MAX),
      answer: answer.slice(0, MESSAGES_MAX),
      error: cut(textOf(error?.get("message") ?? error)) || null,
    };
  }
}

function requestMessages(request: RawJson | undefined): Message[] {
  const system = request?.get("system") ?? request?.get("instructions");
  const turns = request?.get("messages") ?? request?.get("input") ?? request?.get("prompt");
  const areMessages = turns?.get(0)?.kind === "object";
  return [
    ...(textOf(system) ? [message("system", system)] : []),
    ...(areMessages ? turns.elements().map(messageFrom) : turns ? [message("user", turns)] : []),
  ];
}

function answerMessages(response: RawJson | undefined): Message[] {
  const choice = response?.get("choices", 0);
  const whole = choice?.get("message") ?? (response?.get("content") && response);
  if (whole) return [messageFrom(whole)];
  return choice
    ? [message("assistant", choice.get("text"))]
    : (response?.get("output")?.elements().map(messageFrom) ?? []);
}

/** Reads a message of Chat Completions or Anthropic Messages, or an item of Responses. */
function messageFrom(item: RawJson): Message {
  const type = textOf(item.get("type"));
  if (type.endsWith("_call_output")) return message("tool", item.get("output"));
  if (type.endsWith("_call")) return { role: "assistant", text: "", tool_calls: [toolCallFrom(item)] };
  if (type === "reasoning") return message("reasoning", item.get("summary"));

  const content = item.get("content");
  const parts = content?.elements() ?? [];
  const isOfType = (wanted: string) => (part: RawJson) => textOf(part.get("type")) === wanted;
  const calls = [...(item.get("tool_calls")?.elements() ?? []), ...parts.filter(isOfType("tool_use"))];
  const role = parts.some(isOfType("tool_result")) ? "tool" : cut(textOf(item.get("role"))) || "assistant";
  return { ...message(role, content), tool_calls: calls.slice(0, MESSAGES_MAX).map(toolCallFrom) };
}

function toolCallFrom(item: RawJson): Message["tool_calls"][number] {
  const call = item.get("function") ?? item;
  return {
    name: cut(textOf(call.get("name"))),
    arguments: cut(textOf(call.get("arguments") ?? call.get("input"))),
  };
}

function message(role: string, content: RawJson | undefined): Message {
  return { role, text: cut(contentText(content)), tool_calls: [] };
}

function contentText(content: RawJson | undefined): string {
  if (content?.kind !== "array" || content.get(0)?.kind === "number") return textOf(content);
  const partText = (part: RawJson): string => {
    if (part.kind !== "object") return textOf(part);
    const type = textOf(part.get("type"));
    if (type === "tool_use") return "";
    if (type === "tool_result") return contentText(part.get("content"));
    return textOf(part.get("text") ?? part.get("thinking")) || (part.get("text") ? "" : `[${type}]`);
  };
  return content.elements().map(partText).filter(Boolean).join("\n");
}

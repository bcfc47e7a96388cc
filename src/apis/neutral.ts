// The one form that every API's requests and answers are read into. Conversations and translations are made from it.
import type { RawJson } from "../json/raw-json.js";
import { textOf } from "../json/values.js";
import type { Message } from "../schemas/steps.js";

/** A request's own text stays as the JSON that it came in, which saves decoding and encoding all of it. */
export type Text = string | RawJson | undefined;

export type TextKind = "reasoning" | "text" | "refusal";

interface Translatable {
  /** What it is, as an error would name it, if chat completions has no room for it. */
  untranslatable?: string;
}

export type Part = ({ text: Text } | { image: string; detail?: RawJson }) & Translatable;

export interface Tool extends Translatable {
  name: string;
  namespace?: string;
  description?: Text;
  parameters?: RawJson;
  isStrict?: boolean;
  /** It takes text, and not JSON. */
  takesText?: boolean;
}

export interface CallItem extends Pick<Tool, "name" | "namespace" | "takesText"> {
  kind: "call";
  /** Empty if the API pairs a call with its result by name. */
  id: string;
  arguments: Text;
}

/** Texts and calls that follow each other are one answer, until an item of another kind. */
export type Item = (
  | { kind: "message"; role: string; parts: Part[] }
  | { kind: TextKind; text: Text }
  | CallItem
  | { kind: "result"; id: string; name?: string; parts: Part[]; isError?: boolean }
  | { kind: "tools"; tools: Tool[] }
  | { kind: "end-of-answer" }
) &
  Translatable;

export interface NeutralRequest {
  /**
   * In order, and read only as far as they are asked for. Do not make a generator function for each request: V8 gives
   * each a hidden class, which keeps the request's text in memory until the next full collection.
   */
  items(): Iterable<Item>;
  tools(): Tool[];
  /** Names a history that the server keeps, which the items go on from. */
  storedAs?: string;
}

export const END_OF_ANSWER: Item = { kind: "end-of-answer" };

/** Something that has no place in this form. People see it by its kind. */
export const unknownPart = (
  kind: string,
  untranslatable: string,
): { text: string; untranslatable: string } => ({
  text: `[${kind}]`,
  untranslatable,
});

export const plain = (text: Text): string => (typeof text === "string" ? text : textOf(text));

const blank = (role: string): Message => ({ role, text: "", tool_calls: [] });

function addTo(message: Message, field: TextKind, text: string): void {
  if (text) message[field] = message[field] ? `${message[field]}\n${text}` : text;
}

function messageOf(role: string, parts: readonly Part[]): Message {
  const message = blank(role);
  for (const part of parts) {
    addTo(message, "text", "text" in part ? plain(part.text) : "[image]");
    if ("image" in part) message.images = [...(message.images ?? []), part.image];
  }
  return message;
}

/** As people read them. Where an API has no ids, the nth result of a tool answers the nth call of it. */
export function* messagesOf(items: Iterable<Item>): Generator<Message> {
  let answer: Message | undefined;
  const counts = new Map<string, number>();
  function idOf({ kind, id, name }: { kind: string; id: string; name?: string }): string {
    if (id || !name) return id;
    const count = (counts.get(`${kind} ${name}`) ?? 0) + 1;
    counts.set(`${kind} ${name}`, count);
    return `${name}_${count}`;
  }
  for (const item of items) {
    if (item.kind === "call" || "text" in item) {
      if (!answer) counts.clear();
      answer ??= blank("assistant");
      if (item.kind !== "call") addTo(answer, item.kind, plain(item.text));
      else answer.tool_calls.push({ id: idOf(item), name: item.name, arguments: plain(item.arguments) });
    } else {
      if (answer) yield answer;
      answer = undefined;
      if (item.kind === "message") yield messageOf(item.role, item.parts);
      if (item.kind === "result") yield { ...messageOf("tool", item.parts), tool_call_id: idOf(item) };
    }
  }
  if (answer) yield answer;
}

export const isInstruction = ({ role }: Pick<Message, "role">): boolean =>
  role === "system" || role === "developer";

/** How a request begins: the messages before its first answer, and that answer. */
export interface Opening {
  messages: Message[];
  answer?: Message;
}

export function openingOf(request: NeutralRequest): Opening {
  const messages: Message[] = [];
  for (const message of messagesOf(request.items())) {
    if (message.role === "assistant") return { messages, answer: message };
    messages.push(message);
  }
  return { messages };
}

import type { EventSourceMessage } from "eventsource-parser";
import { type RawJson, stringify } from "../../json/raw-json.js";
import { isPresent } from "../../trajectory/answer.js";
import type { ChatAnswer, TextKind } from "./chat-answer.js";
import type { Asked } from "./chat-request.js";

/** Writes one chat completion in the agent's API. */
export interface AnswerWriter {
  whole(answer: ChatAnswer): unknown;
  /** A stream's events for the next piece of text. */
  piece(kind: TextKind, text: string): EventSourceMessage[];
  /** The rest of the stream. Tool calls come only here, whole, since a server may send several in turns. */
  end(answer: ChatAnswer): EventSourceMessage[];
}

export type AgentsWriter = AnswerWriter & { asked: Asked };

export interface Translated {
  /** The request, as a chat completion's. */
  chat: RawJson;
  writer: AnswerWriter;
  asked: Asked;
}

/** Throws `UntranslatableError`. `model` is the name to answer with. */
export type Translation = (asked: RawJson, model: string) => Translated;

export class UntranslatableError extends Error {
  override readonly name = "UntranslatableError";
}

export function refuse(what: string): never {
  throw new UntranslatableError(`Reins cannot translate ${what} into chat completions (--model-api chat)`);
}

/** Refuses a request that makes use of any of these members. */
export function refuseMembers(object: RawJson, names: readonly string[]): void {
  for (const name of names) {
    const value = object.get(name);
    if (isPresent(value) && !["false", "[]"].includes(value.text)) refuse(`"${name}"`);
  }
}

/** The members that are none of these. They are passed on, as a server's own extensions need. */
export const otherMembers = (object: RawJson, known: readonly string[]): [string, RawJson][] =>
  [...object.members()].filter(([name]) => !known.includes(name));

/** An event that is named by its type, as in the Messages and Responses APIs. */
export const namedEvent = (type: string, members: object = {}): EventSourceMessage => ({
  event: type,
  data: stringify({ type, ...members }),
});

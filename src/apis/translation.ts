// What an API gives so that it can be spoken to a server that has only chat completions.
import type { EventSourceMessage } from "eventsource-parser";
import { type RawJson, stringify } from "../json/raw-json.js";
import { isPresent, textOf } from "../json/values.js";
import type { ChatAnswer } from "./chat/translated-answer.js";
import type { TextKind, Tool } from "./neutral.js";

/** Writes one chat completion in the agent's API. */
export interface AnswerWriter {
  whole(answer: ChatAnswer): unknown;
  /** A stream's events for the next piece of text. */
  piece(kind: TextKind, text: string): EventSourceMessage[];
  /** The rest of the stream. Tool calls come only here, whole, since a server may send several in turns. */
  end(answer: ChatAnswer): EventSourceMessage[];
}

export interface Translation {
  /** The request's settings, as those of a chat completion. Throws `UntranslatableError`. */
  settingsOf(request: RawJson): Iterable<[string, unknown]>;
  /** A request that ends in an answer wants the model to go on from there. */
  hasPrefills: boolean;
  /** `tools` are the request's, by the names that the model knows them by. */
  writer(model: string, tools: ReadonlyMap<string, Tool>): AnswerWriter;
}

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

export const namedTool = (name: unknown): object => ({ type: "function", function: { name } });

export const schemaFormat = (schema: unknown, more: object = {}): object => ({
  type: "json_schema",
  json_schema: { name: "answer", ...more, schema },
});

/** Chat completions has levels where the others have a budget, or more levels. */
export function effortOf(level: RawJson | undefined, budget?: RawJson): string | undefined {
  const name = textOf(level).toLowerCase();
  if (name) return ["max", "xhigh"].includes(name) ? "high" : name;
  const tokens = Number(budget?.text);
  if (tokens === 0) return "none";
  if (!(tokens > 0)) return undefined;
  return tokens <= 2048 ? "low" : tokens <= 16_384 ? "medium" : "high";
}

/** Chat completions has one list of names. `functions` is the namespace of the tools that have none. */
export const flatName = ({ name, namespace }: Pick<Tool, "name" | "namespace">): string =>
  namespace && namespace !== "functions" ? `${namespace}__${name}` : name;

/** A setting that the translation has written stands before a member of the same name. */
export const withOthers = (
  settings: Record<string, unknown>,
  others: [string, RawJson][],
): [string, unknown][] => [
  ...Object.entries(settings),
  ...others.filter(([name]) => settings[name] === undefined),
];

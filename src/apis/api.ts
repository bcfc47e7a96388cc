// All that Reins knows of one model API. Each has a folder, and a line in `index.ts`.
import type { IncomingHttpHeaders } from "node:http";
import type { EventSourceMessage } from "eventsource-parser";
import type { RawJson } from "../json/raw-json.js";
import type { Usage } from "../scoring/usage.js";
import type { Failure } from "./errors.js";
import type { Item, NeutralRequest } from "./neutral.js";
import type { Translation } from "./translation.js";

/** Builds, from a stream's events, the answer that the server would have given whole. */
export interface Assembler {
  add(event: RawJson): void;
  /** `complete`: the answer is whole, though more may follow. `ended`: that was the last event. */
  readonly progress: "open" | "complete" | "ended";
  /** The server has sent `[DONE]`. */
  done?(): void;
  result(): RawJson;
}

/** What a request calls each setting. One that the API lacks is left out. */
export interface SamplingFields {
  /** The member that holds them, if they are not at the top. */
  within?: string;
  temperature: string;
  topP: string;
  seed?: string;
  /** The first is the one to set if a request has none. */
  maxOutputTokens: readonly [string, ...string[]];
}

/** What a control call needs to know of an API that generates text. */
export interface ControlForm {
  /** Of the operation that streams, with any query. */
  path: string;
  /** The members that hold a conversation and its tools. All others are settings. */
  conversation: readonly string[];
  /** The members of a request for a stream, in which the user says only this. */
  ask(line: string): Record<string, unknown>;
  hasToken(event: RawJson): boolean;
}

export interface Operation {
  /** Default POST. */
  method?: "GET" | "DELETE";
  /** Below the server's base URL. `:name` is the id of a stored response, and `{model}` the model's name. */
  path: string;
  summary: string;
  /** A lookup uses no tokens, and is not recorded. An embedding names its own model. */
  purpose: "generation" | "embedding" | "lookup";
  /** A whole answer has something at one of these paths. */
  answerFields: readonly string[];
  sampling?: SamplingFields;
  control?: ControlForm;
  /** Its path, and not its body, asks for a stream. */
  isStream?: boolean;
  /** A whole answer as a stream's events. Only the operations that can return token ids have this. */
  asChunks?(response: RawJson, wantsUsage: boolean): RawJson[];
  /** What a translation does with it: asks the model, or answers with a count of tokens. */
  translated?: "generation" | ((tokens: number) => object);
}

export interface Api {
  /** Stored with each call. */
  name: string;
  /** Where its routes are, below a rollout's address at the proxy. */
  base: string;
  operations: readonly Operation[];
  /** How it lists the models that answer, if it has a route for that. */
  models?: { describe(name: string): object; page(names: readonly string[]): object };
  /** Point its official clients at a rollout's address. */
  variables(url: string, key: string, role: "model" | "judge"): Record<string, string>;
  /** Where a key may go, the likeliest first. */
  keyHeaders(origin: string, agentsHeaders: IncomingHttpHeaders): readonly [string, string?];
  /** Those of the agent's that the server gets too. */
  passedHeaders: readonly string[];

  /** For a call that was stored without its API's name, as one that an agent posts is. */
  resembles(request: RawJson, response: RawJson): boolean;
  read(request: RawJson): NeutralRequest;
  choicesOf(response: RawJson): Item[][];
  /** Why each choice ended, in the server's own word. */
  finishReasonsOf(response: RawJson): string[];
  usageOf(response: RawJson): Usage | undefined;
  /** The name by which a later request can go on from this answer. */
  storedAs?(response: RawJson): string;

  /** `choices` is how many the request asked for. */
  assembler(operation: Operation, choices: number): Assembler;
  /** A sign of life in a stream. Default: a comment. */
  keepAlive?: string;
  errorBody(failure: Failure): object;
  /** Once a stream has begun, its status cannot change. Text is sent as it is, outside any event. */
  errorInStream(failure: Failure): EventSourceMessage | string;
  /** Absent for chat completions, which the others are translated into. */
  translation?: Translation;
}

import type { RawJson } from "../../json/raw-json.js";

/** Builds, from a stream's events, the answer that the server would have given whole. */
export interface Assembler {
  add(event: RawJson): void;
  /** `complete`: the answer is whole, though more may follow. `ended`: that was the last event. */
  readonly progress: "open" | "complete" | "ended";
  /** The server has sent `[DONE]`. */
  done?(): void;
  result(): RawJson;
}

export type Vendor = "openai" | "anthropic" | "gemini";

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
  /** The same for all operations whose requests have the same settings. */
  api: string;
  /** Of the operation that streams, with any query. */
  path: string;
  /** The members that hold a conversation and its tools. All others are settings. */
  conversation: readonly string[];
  /** The members of a request for a stream, in which the user says only this. */
  ask(line: string): Record<string, unknown>;
  hasToken(event: RawJson): boolean;
}

/** One operation of an API that agents speak to models. */
export interface Dialect {
  vendor: Vendor;
  /** Default POST. */
  method?: "GET" | "DELETE";
  /** Below the endpoint's base URL. `:name` is the id of a stored response, and `{model}` the model's name. */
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
  /** `choices` is how many the request asked for. */
  assembler(choices: number): Assembler;
  /** A whole answer as a stream's events. Only the APIs that can return token ids have this. */
  asChunks?(response: RawJson, wantsUsage: boolean): RawJson[];
}

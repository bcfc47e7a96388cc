import type { RawJson } from "../../json/raw-json.js";

/** Builds, from a stream's events, the answer that the server would have given whole. */
export interface Assembler {
  add(event: RawJson): void;
  /** `complete`: the answer is whole, though more may follow. `ended`: that was the last event. */
  readonly progress: "open" | "complete" | "ended";
  result(): RawJson;
}

/** One API that agents speak to models. */
export interface Dialect {
  vendor: "openai" | "anthropic";
  /** Below the endpoint's base URL. */
  path: string;
  summary: string;
  /** False for a call that generates nothing. */
  isRecorded: boolean;
  assembler(): Assembler;
  finishReason(response: RawJson): RawJson | undefined;
  /** A whole answer as a stream's events. Only the APIs that can return token ids have this. */
  asChunks?(response: RawJson, wantsUsage: boolean): RawJson[];
}

import type { RawJson } from "../json/raw-json.js";
import type { Dialect } from "./dialects/dialect.js";

export type Mode = "train" | "val";

/** Asks the model server for token ids. A temperature that is absent stays the agent's. */
export interface Training {
  temperature?: Record<Mode, number>;
  includeLogProbs: boolean;
}

export interface Rewriting {
  modelName: string;
  /** Absent, a request passes with only its model set, which is all that a hosted API accepts. */
  training?: Training;
  /** A stream reports its tokens only when asked, so a budget makes the proxy ask. */
  tokenBudget?: number;
}

export interface PreparedRequest {
  /** JSON. As text, thousands of long prompts that wait for the model would fill the heap. */
  body: Buffer;
  /** The agent asked for a stream, and the model server is asked for a whole answer. */
  isRestreamed: boolean;
  /** The agent asked for a stream's closing chunk of usage. */
  wantsUsage: boolean;
  /** That chunk was asked for by the proxy alone. */
  addsUsage: boolean;
}

export function prepareRequest(
  asked: RawJson,
  dialect: Dialect,
  mode: Mode,
  { modelName: model, training, tokenBudget }: Rewriting,
): PreparedRequest {
  const isStream = asked.get("stream")?.text === "true";
  const wantsUsage = asked.get("stream_options", "include_usage")?.text === "true";
  const withChanges = (changes: Record<string, unknown>, isRestreamed = false): PreparedRequest => ({
    body: Buffer.from(asked.with(changes).text),
    isRestreamed,
    wantsUsage,
    addsUsage: changes.stream_options !== undefined,
  });
  if (!dialect.asChunks) return withChanges({ model });
  if (training) {
    const changes = {
      model,
      ...(training.temperature && { temperature: training.temperature[mode] }),
      return_token_ids: true,
      ...(training.includeLogProbs && mode === "train" && { logprobs: true }),
      // Streams lose ids: vLLM's drop some in tool calls, and SGLang's chat streams carry none.
      ...(isStream && { stream: false, stream_options: undefined }),
    };
    return withChanges(changes, isStream);
  }
  if (!isStream || wantsUsage || tokenBudget === undefined) return withChanges({ model });
  const stream_options = asked.get("stream_options")?.with({ include_usage: true }) ?? {
    include_usage: true,
  };
  return withChanges({ model, stream_options });
}

import { logProbsOf, tokenIdsOf } from "../apis/chat/tokens.js";
import { RawJson } from "../json/raw-json.js";
import { isFilledList } from "../json/values.js";

const EMPTY_LIST = new RawJson("[]");

/** One sample, cut down to what a trainer needs. */
export interface Triplet {
  prompt_token_ids: RawJson;
  response_token_ids: RawJson;
  response_log_probs: RawJson[] | null;
}

export const serverOf = (data: RawJson): { model: RawJson | null; version: RawJson | null } => ({
  model: data.get("server", "model") ?? null,
  version: data.get("server", "version") ?? null,
});

export function promptOf(response: RawJson | undefined, choice = 0): RawJson {
  if (response?.kind !== "array") return tokenIdsOf(response, choice).prompt ?? EMPTY_LIST;
  return (
    response
      .elements()
      .map((chunk) => chunk.get("prompt_token_ids"))
      .find(isFilledList) ?? EMPTY_LIST
  );
}

/** Reads one choice of a response, or the first of a list of stream chunks. */
export function tripletOf(response: RawJson | undefined, choice = 0): Triplet {
  const streamed = response?.elements().flatMap((chunk) => tokenIdsOf(chunk).response?.elements() ?? []);
  return {
    prompt_token_ids: promptOf(response, choice),
    response_token_ids: tokenIdsOf(response, choice).response ?? RawJson.of(streamed ?? []),
    response_log_probs: logProbsOf(response?.get("choices", choice)),
  };
}

import type { RawJson } from "../../json/raw-json.js";
import { isFilledList } from "../../json/values.js";

/** The token ids of one choice, as JSON lists. vLLM and SGLang each have their own places for them. */
export function tokenIdsOf(
  response: RawJson | undefined,
  index = 0,
): { prompt?: RawJson; response?: RawJson } {
  const choice = response?.get("choices", index);
  return {
    prompt: [response?.get("prompt_token_ids"), choice?.get("prompt_token_ids")].find(isFilledList),
    response: [choice?.get("token_ids"), choice?.get("response_token_ids")].find(isFilledList),
  };
}

/** One unusable value spoils the whole list, since a trainer pairs it with the token ids. */
export function logProbsOf(choice: RawJson | undefined): RawJson[] | null {
  const [chat, completion] = [choice?.get("logprobs", "content"), choice?.get("logprobs", "token_logprobs")];
  if (chat?.kind !== "array" && completion?.kind !== "array") return null;
  const values =
    chat?.kind === "array"
      ? chat.elements().map((token) => token.get("logprob"))
      : (completion?.elements() ?? []);
  return values.every(isFiniteNumber) ? values : null;
}

const isFiniteNumber = (value: RawJson | undefined): value is RawJson => Number.isFinite(Number(value?.text));

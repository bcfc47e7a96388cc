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

/** A JSON list's items, with only a comma between them. */
export const itemsText = ({ text }: RawJson): string =>
  (text.includes(" ") || text.includes("\n") ? text.replace(/\s+/g, "") : text).slice(1, -1);

/** The same in bytes, for a list that is too long to decode for nothing. */
export function itemsBytes(list: RawJson): Buffer {
  const bytes = list.bytes();
  return bytes.includes(" ") || bytes.includes("\n") ? Buffer.from(itemsText(list)) : bytes.subarray(1, -1);
}

/** With a comma after each item. Lists in this form are joined and compared with no number parsed. */
export const listText = (list: RawJson): string => `${itemsText(list)},`;

/** A quote inside a token's text is escaped, so this finds only members. */
const LOG_PROB = '"logprob":';
const NOT_FINITE = /[^-+.,\deE]|[eE]\+?\d{3}/;

/** As `logProbsOf`, in the form of `listText`. Null unless there are exactly `count`. */
export function logProbsText(choice: RawJson | undefined, count: number): string | null {
  const list = choice?.get("logprobs")?.text ?? "";
  const found: string[] = [];
  for (let at = list.indexOf(LOG_PROB); at >= 0; at = list.indexOf(LOG_PROB, at)) {
    const start = at + LOG_PROB.length;
    at = list.indexOf(",", start);
    found.push(list.slice(start, at));
    if (at < 0) break;
  }
  const text = `${found.join()},`;
  if (found.length === count && !NOT_FINITE.test(text)) return text;
  // As where the likeliest other tokens are listed too, or the server spaces its JSON.
  const values = logProbsOf(choice);
  return values?.length === count ? `${values.map((value) => value.text).join()},` : null;
}

import type { RawJson } from "../json/raw-json.js";
import type { Usage } from "../scoring/usage.js";

// What a model's answer says of itself, in whichever API: chat and text completions, Responses, Messages, Gemini.

export const isPresent = (raw: RawJson | undefined): raw is RawJson =>
  raw !== undefined && raw.kind !== "null";

export const textOf = (raw: RawJson | undefined): string => (isPresent(raw) ? raw.asText() : "");

/** Undefined if the server reported none. */
export function usageOf(response: RawJson | undefined): Usage | undefined {
  const usage = response?.get("usage") ?? response?.get("usageMetadata");
  if (usage?.kind !== "object") return undefined;
  // Anthropic's totals leave out the steps that compact the context, which only this list has.
  const iterations = usage.get("iterations")?.elements() ?? [];
  const steps = iterations.length > 0 ? iterations : [usage];
  const count = (...names: string[]): number => {
    let sum = 0;
    for (const step of steps) for (const name of names) sum += tokensIn(step.members().get(name));
    return sum;
  };
  const details = usage.get("prompt_tokens_details") ?? usage.get("input_tokens_details");
  const cached =
    tokensIn(details?.get("cached_tokens")) ||
    count("cache_read_input_tokens", "cachedContentTokenCount") ||
    // DeepSeek's name, and Moonshot's.
    count("prompt_cache_hit_tokens") ||
    count("cached_tokens");
  const written = tokensIn(details?.get("cache_write_tokens")) || count("cache_creation_input_tokens");
  let prompt =
    count("prompt_tokens") ||
    // Anthropic counts cached input apart. The others include it, but for some gateways in front of Anthropic.
    count("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens") ||
    count("promptTokenCount", "toolUsePromptTokenCount");
  const completion =
    count("completion_tokens") ||
    count("output_tokens") ||
    count("candidatesTokenCount", "thoughtsTokenCount");
  const total = count("total_tokens");
  if (prompt < cached + written) prompt += cached + written;
  // xAI, and Gemini's chat completions, count reasoning on top of the completion. Gemini shows it only in the total.
  const reasoning = tokensIn(usage.get("completion_tokens_details", "reasoning_tokens"));
  const generated =
    total > 0 && prompt > 0
      ? Math.max(completion, total - prompt)
      : completion + (reasoning > completion ? reasoning : 0);
  // Some servers fill it with zeros.
  if (prompt + generated === 0) return undefined;
  return {
    prompt_tokens: prompt,
    completion_tokens: generated,
    cached_tokens: cached,
    cache_write_tokens: written,
  };
}

const tokensIn = (raw: RawJson | undefined): number =>
  raw && /^\d{1,9}$/.test(raw.text) ? Number(raw.text) : 0;

/** Why each choice ended, in the server's own word. */
export function finishReasonsOf(response: RawJson | undefined): string[] {
  const choices = (response?.get("choices") ?? response?.get("candidates"))?.elements();
  const reasons = choices?.map((choice) => choice.get("finish_reason") ?? choice.get("finishReason")) ?? [
    response?.get("stop_reason") ??
      response?.get("incomplete_details", "reason") ??
      response?.get("promptFeedback", "blockReason") ??
      response?.get("status"),
  ];
  return reasons.map((reason) => (reason?.kind === "string" ? reason.asText() : ""));
}

/** The error that an answer holds, whatever its status was. */
export function errorOf(response: RawJson | undefined): RawJson | undefined {
  // Gemini's compatible endpoint wraps it in a list, and older vLLM and SGLang send it bare.
  const body = response?.kind === "array" ? response.get(0) : response;
  if (body?.get("object")?.text === '"error"') return body;
  return [body?.get("error"), body?.get("choices", 0, "error")].find(
    (error) => isPresent(error) && !['""', "{}", "false"].includes(error.text),
  );
}

/** The server's own words for a failure. */
export function errorText(response: RawJson): string {
  const error = errorOf(response) ?? response;
  return textOf([error.get("message"), error.get("detail"), error].find(isPresent));
}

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

export const isFilledList = (list: RawJson | undefined): list is RawJson =>
  list?.kind === "array" && !/^\[\s*\]$/.test(list.text);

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

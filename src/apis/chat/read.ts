import type { RawJson } from "../../json/raw-json.js";
import { isPresent, textOf } from "../../json/values.js";
import type { Usage } from "../../scoring/usage.js";
import { END_OF_ANSWER, type Item, type NeutralRequest, type Part, type Tool } from "../neutral.js";
import { tokensAt, unlessZero } from "../usage.js";

export const read = (request: RawJson): NeutralRequest => ({
  items: () => requestItems(request),
  tools: () => request.get("tools")?.elements().map(toolOf) ?? [],
});

function* requestItems(request: RawJson): Generator<Item> {
  const prompt = request.get("prompt") ?? request.get("input");
  if (isPresent(prompt)) yield { kind: "message", role: "user", parts: partsOf(prompt) };
  for (const message of request.get("messages")?.eachElement() ?? []) {
    const role = textOf(message.get("role")) || "user";
    if (role === "assistant") yield* [...answerIn(message), END_OF_ANSWER];
    else if (role === "tool")
      yield {
        kind: "result",
        id: textOf(message.get("tool_call_id")),
        parts: partsOf(message.get("content")),
      };
    else yield { kind: "message", role, parts: partsOf(message.get("content")) };
  }
}

export const choicesOf = (response: RawJson): Item[][] =>
  (response.get("choices")?.elements() ?? []).map((choice) => {
    const message = choice.get("message");
    return message ? answerIn(message) : [{ kind: "text", text: choice.get("text") }];
  });

/** Of a message, or of a stream's piece of one. */
export function answerIn(message: RawJson): Item[] {
  const reasoning = [message.get("reasoning_content"), message.get("reasoning")].find(
    (text) => isPresent(text) && text.text !== '""',
  );
  const calls = message.get("tool_calls")?.elements() ?? [message.get("function_call")].filter(isPresent);
  return [
    { kind: "reasoning", text: reasoning },
    ...partsOf(message.get("content")).map(
      (part): Item => ({ kind: "text", text: "text" in part ? part.text : "[image]" }),
    ),
    { kind: "refusal", text: message.get("refusal") },
    ...calls.map(callOf),
  ];
}

function callOf(item: RawJson): Item {
  const call = item.get("function") ?? item.get("custom") ?? item;
  const given = call.get("arguments") ?? call.get("input");
  return { kind: "call", id: textOf(item.get("id")), name: textOf(call.get("name")), arguments: given };
}

function toolOf(declared: RawJson): Tool {
  const tool = declared.get("function") ?? declared.get("custom") ?? declared;
  const name = textOf(tool.get("name") ?? tool.get("type"));
  return { name, description: tool.get("description"), parameters: tool.get("parameters") };
}

function partsOf(content: RawJson | undefined): Part[] {
  // A prompt may be a list of token ids.
  if (content?.kind !== "array" || /^\[\s*[\d[]/.test(content.text)) return [{ text: content }];
  return content.elements().map((part) => {
    const image = part.get("image_url", "url") ?? part.get("image_url");
    if (isPresent(image)) return { image: image.asText() };
    const text = part.kind === "object" ? (part.get("text") ?? part.get("refusal")) : part;
    return { text: text ?? `[${textOf(part.get("type"))}]` };
  });
}

export function usageOf(response: RawJson): Usage | undefined {
  const usage = response.get("usage");
  if (usage?.kind !== "object") return undefined;
  const count = (...path: string[]): number => tokensAt(usage, ...path);
  // OpenAI's name; then those of gateways in front of Anthropic, of DeepSeek and of Moonshot.
  const cached_tokens =
    count("prompt_tokens_details", "cached_tokens") ||
    count("cache_read_input_tokens") ||
    count("prompt_cache_hit_tokens") ||
    count("cached_tokens");
  const cache_write_tokens =
    count("prompt_tokens_details", "cache_write_tokens") || count("cache_creation_input_tokens");
  const [given, inCache] = [count("prompt_tokens"), cached_tokens + cache_write_tokens];
  // Some of those gateways count the cache apart, as Anthropic does.
  const prompt_tokens = given < inCache ? given + inCache : given;
  // xAI, and Gemini's chat completions, count reasoning on top of the completion. Gemini shows it only in the total.
  const [completion, total] = [count("completion_tokens"), count("total_tokens")];
  const reasoning = count("completion_tokens_details", "reasoning_tokens");
  const completion_tokens =
    total > 0 && prompt_tokens > 0
      ? Math.max(completion, total - prompt_tokens)
      : completion + (reasoning > completion ? reasoning : 0);
  return unlessZero({ prompt_tokens, completion_tokens, cached_tokens, cache_write_tokens });
}

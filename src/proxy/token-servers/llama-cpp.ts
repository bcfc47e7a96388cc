// llama.cpp gives exact ids only from /completion, which parses neither tool calls nor reasoning.
import type { RawJson } from "../../json/raw-json.js";
import { isFilledList, isPresent, textOf } from "../../json/values.js";
import { newId } from "../../schemas/rollout.js";
import type { TokenIds } from "./token-ids.js";
import { IdsRefusedError, idsIn, objectOf, type Post, type TokenServer } from "./token-server.js";

/** How many of the likeliest tokens to list in search of one. The last is more than any vocabulary has. */
const SEARCH_WIDTHS = [256, 2 ** 20];

export const llamaCpp: TokenServer = {
  chatGivesIds: false,
  obstacleIn(request) {
    if (isFilledList(request.get("tools"))) return "tools";
    if (!["", "text"].includes(textOf(request.get("response_format", "type")))) return "a response_format";
    if (Number(request.get("n")?.text) > 1) return "several choices";
    if (request.get("post_sampling_probs")?.text === "true") return "post_sampling_probs";
    const messages = request.get("messages")?.elements() ?? [];
    const parts = messages.flatMap((message) => message.get("content")?.elements() ?? []);
    if (parts.some((part) => textOf(part.get("type")) !== "text")) return "images or audio";
    return textOf(messages.at(-1)?.get("role")) === "assistant" ? "the start of its answer" : undefined;
  },
  async render(post, request) {
    const model = request.get("model");
    const content = (await post("apply-template", request)).get("prompt");
    const tokenised = await post(
      "tokenize",
      objectOf({ model, content, add_special: true, parse_special: true }),
    );
    return {
      ids: idsIn(tokenised.get("tokens"), "a rendered prompt"),
      sample: (prompt) => sample(post, request, prompt),
    };
  },
};

async function sample(post: Post, request: RawJson, promptIds: TokenIds): Promise<RawJson> {
  const [prompt, promptLength] = [promptIds.json, promptIds.count()];
  const [model, stop] = [request.get("model"), request.get("stop")];
  const wantsLogProbs = request.get("logprobs")?.text === "true";
  const answer = await post(
    "completion",
    objectOf(
      {
        prompt,
        messages: undefined,
        logprobs: undefined,
        stop: stop?.kind === "string" ? [stop] : stop,
        n_predict: [
          request.get("max_completion_tokens"),
          request.get("max_tokens"),
          request.get("n_predict"),
        ].find(isPresent),
        n_probs: Number(wantsLogProbs),
        return_tokens: true,
      },
      request,
    ),
  );
  const ids = idsIn(answer.get("tokens"), "its answer").json.value() as number[];
  const count = (name: string): number => Number(answer.get(name)?.text);
  if (count("tokens_evaluated") !== promptLength || count("tokens_predicted") !== ids.length)
    throw new IdsRefusedError("it counted other tokens than it was sent, or than it gave");
  // Where the context is shifted, later tokens are sampled without the start of the prompt.
  if (answer.get("truncated")?.text === "true" && promptLength + ids.length > count("tokens_cached") + 1)
    throw new IdsRefusedError("it shifted its context");
  const entries = alignedWith(ids, answer.get("completion_probabilities")?.elements() ?? []);
  const content: object[] = [];
  for (const [at, id] of wantsLogProbs ? ids.entries() : []) {
    const entry =
      entries[at] ?? (await entryOf(post, model, [...(prompt.value() as number[]), ...ids.slice(0, at)], id));
    const [token, logprob, bytes] = ["token", "logprob", "bytes"].map((name) => entry?.get(name) ?? null);
    content.push({ token, logprob, bytes, top_logprobs: [] });
  }
  const choice = {
    index: 0,
    message: { role: "assistant", content: answer.get("content") },
    finish_reason: textOf(answer.get("stop_type")) === "limit" ? "length" : "stop",
    stop_reason: textOf(answer.get("stopping_word")) || null,
    token_ids: ids,
    logprobs: wantsLogProbs ? { content } : null,
  };
  return objectOf({
    id: `chatcmpl-${newId()}`,
    object: "chat.completion",
    created: Math.floor(Date.now() / 1000),
    model,
    prompt_token_ids: prompt,
    choices: [choice],
    usage: {
      prompt_tokens: promptLength,
      completion_tokens: ids.length,
      total_tokens: promptLength + ids.length,
      prompt_tokens_details: { cached_tokens: answer.get("timings", "cache_n") },
    },
    timings: answer.get("timings"),
  });
}

/**
 * The server lists no probability for a token that ends inside a character. Each entry that it does list is given
 * its place, unless a repeated id leaves that in doubt.
 */
function alignedWith(ids: readonly number[], entries: readonly RawJson[]): (RawJson | undefined)[] {
  const placed = (tokens: readonly number[], listed: readonly RawJson[]): (RawJson | undefined)[] => {
    let next = 0;
    return tokens.map((id) => (Number(listed[next]?.get("id")?.text) === id ? listed[next++] : undefined));
  };
  const latest = placed(ids.toReversed(), entries.toReversed()).reverse();
  return placed(ids, entries).map((entry, at) => (entry === latest[at] ? entry : undefined));
}

/** Asks again what could follow these ids. A grammar forces a whole character, which changes no listed probability. */
async function entryOf(
  post: Post,
  model: RawJson | undefined,
  prompt: readonly number[],
  id: number,
): Promise<RawJson | undefined> {
  for (const n_probs of SEARCH_WIDTHS) {
    const asked = { model, prompt, n_probs, n_predict: 1, temperature: 0, grammar: 'root ::= "a"' };
    const likeliest = (await post("completion", objectOf(asked))).get(
      "completion_probabilities",
      0,
      "top_logprobs",
    );
    const start = new RegExp(`^\\{\\s*"id":\\s*${id}\\b`);
    const entry = likeliest?.elements().find(({ text }) => start.test(text));
    if (entry) return entry;
  }
  return undefined;
}

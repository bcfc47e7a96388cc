// Which of a rollout's earlier answers a chat request goes on from.
import { choicesOf, read } from "../../apis/chat/read.js";
import { tokenIdsOf } from "../../apis/chat/tokens.js";
import { type Item, messagesOf } from "../../apis/neutral.js";
import { RawJson } from "../../json/raw-json.js";
import { isFilledList, textOf } from "../../json/values.js";
import { meaningOf } from "../../trajectory/meaning.js";
import type { TokenIds } from "./token-ids.js";
import { idsIn } from "./token-server.js";

/** Any other member may reach the template, as tools do, and the earlier prompt would not show its change. */
const NOT_IN_PROMPT = [
  ...[
    "messages",
    "cache_salt",
    "max_tokens",
    "max_completion_tokens",
    "temperature",
    "top_p",
    "seed",
    "n",
    "stop",
  ],
  ...["stream", "stream_options", "logprobs", "top_logprobs", "user", "metadata", "prompt_cache_key"],
];

export interface EarlierAnswer {
  prompt: TokenIds;
  answer: TokenIds;
  /** It reached its limit of tokens, and so has no token that ends its turn. */
  isCutOff: boolean;
  /** Where the request has it among its messages. Another follows it. */
  at: number;
}

const meaningsOf = (items: Iterable<Item>): string => Array.from(messagesOf(items), meaningOf).join();
const meaningOfMessage = (message: RawJson): string =>
  meaningsOf(read(RawJson.of({ messages: [message] })).items());

const promptSettingsOf = (request: RawJson): string =>
  [...request.members()]
    .flatMap(([name, value]) => (NOT_IN_PROMPT.includes(name) ? [] : `${name}:${value.text}`))
    .sort()
    .join();

/** `records` are the rollout's calls, the likeliest first. One that gave the request's last answer ends the search. */
export function earlierAnswerIn(request: RawJson, records: Iterable<RawJson>): EarlierAnswer | undefined {
  const messages = request.get("messages")?.elements() ?? [];
  const last = messages.findLastIndex((message) => textOf(message.get("role")) === "assistant");
  if (last < 0) return undefined;
  const settings = promptSettingsOf(request);
  let best: EarlierAnswer | undefined;
  for (const record of records) {
    const [asked, response] = [record.get("request"), record.get("response")];
    const history = asked?.get("messages")?.elements() ?? [];
    const at = history.length;
    const [given, next] = [messages[at], messages[at + 1]];
    if (!asked || !response || !given || !next || at <= (best?.at ?? 0)) continue;
    const isKept = (message: RawJson, place: number): boolean => {
      const now = messages[place] as RawJson;
      return message.bytes().equals(now.bytes()) || meaningOfMessage(message) === meaningOfMessage(now);
    };
    if (
      textOf(record.get("status")) !== "ok" ||
      promptSettingsOf(asked) !== settings ||
      !history.every(isKept)
    )
      continue;
    const meaning = meaningOfMessage(given);
    best =
      answerAt(
        response,
        choicesOf(response).findIndex((items) => meaningsOf(items) === meaning),
        at,
      ) ?? best;
    if (best?.at === last) break;
  }
  return best;
}

function answerAt(response: RawJson, index: number, at: number): EarlierAnswer | undefined {
  const choice = response.get("choices", index);
  const ids = tokenIdsOf(response, index);
  if (!choice || !ids.prompt || !ids.response) return undefined;
  const isCutOff = textOf(choice.get("finish_reason")) === "length";
  // Its ids then hold what the agent never got: a stop sequence, or a part of a tool call.
  if (
    choice.get("stop_reason")?.kind === "string" ||
    (isCutOff && isFilledList(choice.get("message", "tool_calls")))
  )
    return undefined;
  return { prompt: idsIn(ids.prompt, "a prompt"), answer: idsIn(ids.response, "an answer"), isCutOff, at };
}

import type { RawJson } from "../../json/raw-json.js";
import type { ModelAccess } from "../../schemas/model.js";
import type { Dialect } from "../dialects/dialect.js";
import { guessTokensIn } from "../token-guess.js";
import { fromGemini } from "./gemini-request.js";
import { fromMessages } from "./messages-request.js";
import { fromResponses } from "./responses-request.js";
import { type AgentsWriter, refuse, type Translation } from "./translation.js";

/** By each dialect's path. */
const GENERATIONS: Record<string, Translation> = {
  messages: fromMessages,
  responses: fromResponses,
  "models/{model}:generateContent": fromGemini,
  "models/{model}:streamGenerateContent": fromGemini,
};

const COUNTS: Record<string, [Translation, (tokens: number) => object]> = {
  "messages/count_tokens": [fromMessages, (input_tokens) => ({ input_tokens })],
  "responses/input_tokens": [
    fromResponses,
    (input_tokens) => ({ object: "response.input_tokens", input_tokens }),
  ],
  "models/{model}:countTokens": [fromGemini, (totalTokens) => ({ totalTokens })],
};

/** Text completions and embeddings are no other form of a chat, so they pass as they are. */
export const needsTranslation = ({ asChunks, purpose }: Dialect): boolean =>
  !asChunks && purpose !== "embedding";

/** A count of tokens is answered here, with a guess: chat completions has no way to ask. Throws `UntranslatableError`. */
export function translate(
  { path, isStream }: Dialect,
  asked: RawJson,
  { name: model, url = "" }: ModelAccess,
): { chat: RawJson; writer: AgentsWriter } | { answer: object } {
  const [counted, answerWith] = COUNTS[path] ?? [];
  if (counted && answerWith) return { answer: answerWith(guessTokensIn(counted(asked, model).chat.text)) };
  const translated = (GENERATIONS[path] ?? refuse(`a request to ${path.replace(":name", "ID")}`))(
    asked,
    model,
  );
  let { chat } = translated;
  // llama.cpp ignores the effort and reads only this, which the vendors' servers, all on HTTPS, refuse.
  if (!url.startsWith("https:") && chat.get("reasoning_effort")?.text === '"none"')
    chat = chat.with({
      chat_template_kwargs: chat.get("chat_template_kwargs") ?? { enable_thinking: false },
    });
  // A copy, since a slice would keep the whole request's text alive.
  const writer = Object.assign(translated.writer, { asked: structuredClone(translated.asked) });
  return { chat: isStream ? chat.with({ stream: true }) : chat, writer };
}

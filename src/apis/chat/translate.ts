import type { RawJson } from "../../json/raw-json.js";
import type { ModelAccess } from "../../schemas/model.js";
import type { Operation } from "../api.js";
import type { NeutralRequest } from "../neutral.js";
import { guessTokensIn } from "../token-guess.js";
import { type AnswerWriter, refuse, type Translation } from "../translation.js";
import { type Asked, ChatRequestWriter } from "./request-writer.js";

export interface Translated {
  /** The request, as a chat completion's. */
  request: RawJson;
  /** The agent's request, which need not be read again. */
  neutral: NeutralRequest;
  writer: AnswerWriter;
  asked: Asked;
}

/** A count of tokens is answered here, with a guess: chat completions has no way to ask. Throws `UntranslatableError`. */
export function translate(
  translation: Translation,
  { path, isStream, translated }: Operation,
  [given, read]: [RawJson, NeutralRequest],
  { name: model, url = "" }: ModelAccess,
): Translated | { answer: object } {
  if (!translated) refuse(`a request to ${path.replace(":name", "ID")}`);
  const settings = new Map(translation.settingsOf(given));
  const [items, tools, chat] = [[...read.items()], read.tools(), new ChatRequestWriter()];
  chat.add({ kind: "tools", tools });
  for (const item of items) chat.add(item);
  // llama.cpp ignores the effort and reads only this, which the vendors' servers, all on HTTPS, refuse.
  if (
    !url.startsWith("https:") &&
    settings.get("reasoning_effort") === "none" &&
    !settings.has("chat_template_kwargs")
  )
    settings.set("chat_template_kwargs", { enable_thinking: false });
  if (isStream) settings.set("stream", true);
  const request = chat.build([...settings, ...Object.entries(translation.hasPrefills ? chat.prefill() : {})]);
  if (translated !== "generation") return { answer: translated(guessTokensIn(request.text)) };
  return {
    request,
    neutral: { items: () => items, tools: () => tools, storedAs: read.storedAs },
    writer: translation.writer(model, chat.tools),
    // A copy, since a slice would keep the whole request's text alive.
    asked: JSON.parse(JSON.stringify(chat.asked)),
  };
}

import type { Api, Operation } from "../apis/api.js";
import { errorOf, errorText } from "../apis/errors.js";
import { plain } from "../apis/neutral.js";
import { RawJson } from "../json/raw-json.js";
import { joined, type Rope } from "../json/utf8.js";
import { textOf } from "../json/values.js";
import { type CallEnding, isModelFault } from "../scoring/calls.js";

/**
 * How servers word their errors, for those whose status misleads or is missing. The first match wins.
 * Each pattern is tried on an error's type, code and message.
 */
const WORDINGS: readonly [CallEnding, RegExp[]][] = [
  // The model wrote what the server cannot parse. These come first, since the server may quote that output.
  [
    "request_invalid",
    [
      /failed to parse (tool call|input at pos)|does not match the expected \S+ format/, // llama.cpp
      /error parsing tool call|xml syntax error on line|expected element type <\w+> but have/, // Ollama
      /failed to parse fc related info|internal server error: .*line \d+ column \d+ \(char [1-9]/, // SGLang
    ],
  ],
  [
    "model_no_credit",
    [
      /insufficient_quota|billing_(hard_limit|not_active|error)/, // OpenAI's is a 429
      /credit balance is too low|reached your specified .{0,20}usage limits/, // Anthropic's are 400s
      /insufficient (balance|credits)|requires more credits/, // DeepSeek, OpenRouter
      /budget has been exceeded|budget_exceeded/, // LiteLLM's is a 400
    ],
  ],
  // Before the next, since a limit on tokens a minute also speaks of too many tokens.
  ["model_rate_limited", [/rate[ _-]?limit|throttl|too many requests|resource_exhausted/]],
  [
    "context_overflow",
    [
      /context_length_exceeded|exceeds the context window|tokens exceed the configured limit/, // OpenAI
      /maximum (context|model|prompt) length|max_model_len|max_tokens must be at least 1, got -/, // vLLM, xAI
      /context length is only/, // vLLM
      /longer than the (model's context|maximum)|exceeds the (model's context|maximum allowed (input )?length)/, // SGLang
      /exceed_context_size|exceeds the available context|context size has been exceeded/, // llama.cpp, even in a 500
      /larger than the max context size|context shift is disabled|input.{0,30} is too large to process/, // llama.cpp
      /(prompt|input) (is )?too long|exceed context limit|request_too_large/, // Anthropic, Bedrock, Ollama
      /exceeds the maximum number of tokens/, // Gemini
      /reduce the length of the messages/, // Groq
      /`inputs` (tokens \+ `max_new_tokens` must be|must have less than)/, // TGI
      /(greater than|exceeds?) the context length|context window exceed/, // LM Studio, Ollama, MiniMax
    ],
  ],
  [
    "request_filtered",
    [/content[ _](filter|policy|management policy)|invalid_prompt|usage polic|safety system/],
  ],
  [
    "model_key_refused",
    [/api[ _]key (not valid|expired)|(invalid|incorrect)[ _]api[ _]key|authentication_error/],
  ],
  [
    "model_not_found",
    [/model_not_found|deploymentnotfound|invalid model|not a valid model|unknown model|model not exist/],
  ],
  // The server was started without what any such agent needs.
  [
    "model_error",
    [/enable-auto-tool-choice|requires --jinja|must provide a chat template|does not support tools/],
  ],
];

/** For an error inside a 200, which may have a type and no status. */
const STATUS_BY_TYPE: Record<string, number> = {
  invalid_request_error: 400,
  BadRequestError: 400,
  permission_error: 403,
  not_found_error: 404,
  rate_limit_error: 429,
  overloaded_error: 529,
};

const BROKEN_OFF = new Set(["abort", "cancelled", "insufficient_system_resource"]);
const FAILED = new Set(["error", "failed"]);
const TRUNCATED = new Set(["length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"]);
const REFUSED = new Set(["content_filter", "refusal", "safety", "prohibited_content", "blocklist", "spii"]);
const MESSAGE_LENGTH_MAX = 300;
const SEARCHED_LENGTH_MAX = 1000;
/** From here on a server quotes the request, whose words are the agent's and prove nothing. */
const QUOTED_REQUEST = /(["']input["']:|input_value=).*/s;

/** A quotation, or a name such as `get_rate_limit`. */
const NAMED = /'([^']+)'|"([^"]+)"|`([^`]+)`|(\w+_\w+)/g;
/** With no wording that is known, these say that the request was refused, and not whose fault that is. */
const REFUSALS: Record<number, CallEnding> = {
  400: "request_invalid",
  413: "context_overflow",
  422: "request_invalid",
};

export interface JudgedAnswer {
  ending: CallEnding;
  message: string;
  /** The table does not know this refusal, so `ending` holds only if the server would answer another request. */
  isUnknown?: boolean;
}

/** What is known of the request, to judge its answer by. */
export interface RequestFacts {
  /** The one that the server is spoken to in. */
  api: Api;
  operation: Operation;
  /** JSON. As text, thousands of long prompts that wait for the model would fill the heap. */
  body: Rope;
}

export const requestIn = ({ body }: Pick<RequestFacts, "body">): RawJson => RawJson.ofBytes(joined(body));

/** How a call ended, by the server's status and what it sent. */
export function judgeAnswer(
  status: number,
  response: RawJson,
  { api, body, operation: { answerFields } }: RequestFacts,
): JudgedAnswer {
  const error = errorOf(response);
  if (status >= 300 || error) {
    const message = errorText(response).slice(0, SEARCHED_LENGTH_MAX).replace(QUOTED_REQUEST, "");
    const codes = ["type", "code", "status"].map((name) => textOf(error?.get(name))).join(" ");
    const worded = wordedAs(codes, message, joined(body));
    const code = status >= 300 ? status : statusInside(response);
    return {
      ending: failureOf(code, worded),
      message: message.slice(0, MESSAGE_LENGTH_MAX),
      isUnknown: !worded && code in REFUSALS,
    };
  }
  for (const reason of api.finishReasonsOf(response)) {
    const ending = BROKEN_OFF.has(reason) ? "model_cut_short" : FAILED.has(reason) && "model_error";
    if (ending) return { ending, message: `The server ended its answer with "${reason}"` };
  }
  const isAnswer =
    answerFields.length === 0 || answerFields.some((field) => response.get(...field.split(".")));
  if (isAnswer) return { ending: "whole", message: "" };
  return { ending: "model_error", message: `Not an answer: ${response.text.slice(0, MESSAGE_LENGTH_MAX)}` };
}

/** Words that come from the request never make a failure the model's, or an agent could choose to have no score. */
function wordedAs(codes: string, message: string, request: Buffer): CallEnding | undefined {
  const own = message.replace(NAMED, (whole, ...groups: (string | undefined)[]) =>
    request.includes(groups.find(Boolean) ?? whole) ? "x" : whole,
  );
  return WORDINGS.find(([ending, patterns]) => {
    const words = `${codes} ${isModelFault(ending) ? own : message}`.toLowerCase();
    return patterns.some((pattern) => pattern.test(words));
  })?.[0];
}

function failureOf(status: number, worded: CallEnding | undefined): CallEnding {
  if (status < 400) return "model_redirected";
  if (status === 401) return "model_key_refused";
  if (status === 402) return "model_no_credit";
  if (status === 429) return worded === "model_no_credit" ? worded : "model_rate_limited";
  if (worded) return worded;
  if (status === 403 || status === 407) return "model_key_refused";
  if (status === 404 || status === 405 || status === 410) return "model_not_found";
  if (status === 408 || status === 504) return "model_stalled";
  return REFUSALS[status] ?? "model_error";
}

/** The status that an error inside a 200 stands for. */
export function statusInside(response: RawJson): number {
  const error = errorOf(response);
  const code = [error?.get("code"), error?.get("status_code")]
    .map(textOf)
    .find((text) => /^[45]\d\d$/.test(text));
  const type = textOf(error?.get("type"));
  return Number(code ?? (Object.hasOwn(STATUS_BY_TYPE, type) ? STATUS_BY_TYPE[type] : 502));
}

export const isTruncated = (api: Api, response: RawJson): boolean =>
  api.finishReasonsOf(response).some((reason) => TRUNCATED.has(reason.toLowerCase()));

export const isRefused = (api: Api, response: RawJson): boolean =>
  api.finishReasonsOf(response).some((reason) => REFUSED.has(reason.toLowerCase())) ||
  ((response.get("choices", 0, "message") ?? response).text.includes('"refusal"') &&
    (api.choicesOf(response)[0] ?? []).some((item) => item.kind === "refusal" && plain(item.text) !== ""));

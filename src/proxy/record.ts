import { itemsBytes, itemsText, tokenIdsOf } from "../apis/chat/tokens.js";
import { guessTokensIn } from "../apis/token-guess.js";
import { RawJson, stringify } from "../json/raw-json.js";
import { joined, type Rope, ropeOf } from "../json/utf8.js";
import { isPresent } from "../json/values.js";
import type { Model } from "../schemas/model.js";
import type { CallFacts } from "../scoring/activity.js";
import { isModelFault, type LastCall } from "../scoring/calls.js";
import type { SampledIds } from "../scoring/merging.js";
import { NO_USAGE } from "../scoring/usage.js";
import { callMarksOf } from "../trajectory/same-conversation.js";
import { isRefused, isTruncated } from "./call-failures.js";
import type { PreparedRequest } from "./request.js";

const ERROR_TEXT_LENGTH_MAX = 64 * 1024;
const NO_ANSWER = new RawJson("{}");

/** How a call ended. Without a response, it never reached the model and leaves no event. */
export interface Ended {
  last: LastCall;
  /** The server sent no part of an answer. */
  wasUnanswered: boolean;
  response?: RawJson;
  routedExperts?: RawJson;
}

/** What stands on record for an answer that was not JSON, or for no answer. */
export const errorResponse = (message: string): RawJson =>
  RawJson.of({ error: { message: message.slice(0, ERROR_TEXT_LENGTH_MAX) } });

/** The data of a `model_request` event, as Agent Lightning's trainer reads it. */
export function recordOf(
  { api, body }: PreparedRequest,
  { last, response, routedExperts }: Ended,
  server: Model,
  retries: number,
  latencyMs: number,
): Rope {
  const before = stringify({ model: server.model, model_version: server.version });
  const after = stringify({
    server,
    latency_ms: latencyMs,
    http_status: last.http_status,
    status: last.ending === "whole" ? "ok" : "error",
    retry_count: retries,
    routed_experts: routedExperts,
    usage: [response?.get("usage")].find((raw) => raw?.kind === "object") ?? null,
    finish_reason: (response && api.finishReasonsOf(response)[0]) || null,
  });
  const answer = response ? [',"response":', response.bytes()] : [];
  return ropeOf([`${before.slice(0, -1)},"request":`, ...body, ...answer, `,${after.slice(1)}`]);
}

export function factsOf(
  prepared: PreparedRequest,
  {
    isJudge,
    isFromScript,
    startedAtMs,
    toldAtMs,
  }: Pick<CallFacts, "isJudge" | "isFromScript" | "startedAtMs" | "toldAtMs">,
  { last, wasUnanswered, response = NO_ANSWER }: Ended,
): CallFacts {
  const isWhole = last.ending === "whole";
  const { api } = prepared;
  const usage = api.usageOf(response);
  const { prompt_tokens: promptTokens = 0, completion_tokens: completionTokens = 0 } = usage ?? {};
  // An agent must not get past a cap by hanging up before the usage comes.
  const isUnreported = isWhole
    ? !usage
    : last.ending === "abandoned" || (isModelFault(last.ending) && !wasUnanswered);
  const guessed = isUnreported
    ? guessTokensIn(joined(prepared.body).toString()) + guessTokensIn(response.text)
    : 0;
  const ids = isWhole && prepared.tokenIds ? idsOf(response, prepared.body) : undefined;
  return {
    isJudge,
    isFromScript,
    startedAtMs,
    toldAtMs,
    api: api.name,
    controlPath: prepared.operation.control?.path,
    marks: isWhole ? callMarksOf(prepared.marks, api, response) : prepared.marks,
    last,
    usage: usage ?? NO_USAGE,
    labels: prepared.labels,
    unreportedTokens: Math.max(0, guessed - promptTokens - completionTokens),
    ids,
    missingIds: isWhole && !ids ? prepared.tokenIds : undefined,
    isTruncated: isWhole && isTruncated(api, response),
    isRefused: isWhole && isRefused(api, response),
  };
}

function idsOf(response: RawJson, request: Rope): SampledIds | undefined {
  const { prompt } = tokenIdsOf(response);
  const answers = (response.get("choices")?.elements() ?? []).flatMap(
    (_, choice) => tokenIdsOf(response, choice).response ?? [],
  );
  if (!prompt || answers.length === 0) return undefined;
  return {
    prompt: itemsBytes(prompt),
    answers: answers.map(itemsText),
    hasHistory: request.some((part) => part.includes('"assistant"')),
  };
}

/** Takes the first choice's routing out of an answer, as Agent Lightning does: it is large, and the trainer's alone. */
export function splitExperts(response: RawJson): { response: RawJson; routedExperts?: RawJson } {
  const choices = response.get("choices")?.elements() ?? [];
  const routedExperts = choices.map((choice) => choice.get("routed_experts")).find(isPresent);
  if (!routedExperts) return { response };
  const rest = choices.map((choice) => choice.with({ routed_experts: undefined }));
  return { response: response.with({ choices: rest }), routedExperts };
}

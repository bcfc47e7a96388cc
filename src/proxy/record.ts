import { JsonError, RawJson, stringify } from "../json/raw-json.js";
import type { Model } from "../rollout/model.js";
import type { CallFigures } from "../store/events.js";
import type { Dialect } from "./dialects/dialect.js";

const ERROR_TEXT_LENGTH_MAX = 64 * 1024;

export interface FinishedCall {
  dialect: Dialect;
  server: Model;
  request: Buffer;
  response: RawJson;
  status: number;
  retries: number;
  latencyMs: number;
  wantsTokenIds: boolean;
}

export function parseOrUndefined(text: string): RawJson | undefined {
  try {
    return RawJson.parse(text);
  } catch (error) {
    if (error instanceof JsonError) return undefined;
    throw error;
  }
}

export const hasError = (response: RawJson): boolean => (response.get("error")?.kind ?? "null") !== "null";

/** What stands on record for an answer that was not JSON, or for no answer. */
export const errorResponse = (message: string): RawJson =>
  RawJson.of({ error: { message: message.slice(0, ERROR_TEXT_LENGTH_MAX) } });

/** The data of a `model_request` event, as Agent Lightning's trainer reads it, and what is counted of it. */
export function recordOf(call: FinishedCall): { data: Buffer; figures: CallFigures } {
  const { dialect, server, request, response, status, latencyMs } = call;
  const usage = [response.get("usage")].find((raw) => raw?.kind === "object");
  const finishReason = [dialect.finishReason(response)].find((raw) => raw?.kind === "string");
  const isOk = status < 400;
  const before = stringify({ model: server.model, model_version: server.version });
  const after = stringify({
    response,
    server,
    latency_ms: latencyMs,
    http_status: status,
    status: isOk ? "ok" : "error",
    retry_count: call.retries,
    usage: usage ?? null,
    finish_reason: finishReason ?? null,
  });
  const data = Buffer.concat([
    Buffer.from(`${before.slice(0, -1)},"request":`),
    request,
    Buffer.from(`,${after.slice(1)}`),
  ]);
  const count = (...names: string[]): number =>
    names.reduce((sum, name) => sum + tokensIn(usage?.get(name)), 0);
  const figures = {
    httpStatus: status,
    latencyMs,
    // Anthropic counts cached input apart. OpenAI includes it.
    promptTokens:
      count("prompt_tokens") ||
      count("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"),
    completionTokens: count("completion_tokens") || count("output_tokens"),
    lacksTokenIds: isOk && call.wantsTokenIds && response.get("choices", 0, "token_ids")?.kind !== "array",
  };
  return { data, figures };
}

function tokensIn(raw: RawJson | undefined): number {
  return /^\d{1,9}$/.test(raw?.text ?? "") ? Number(raw?.text) : 0;
}

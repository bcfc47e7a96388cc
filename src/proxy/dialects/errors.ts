import type { EventSourceMessage } from "eventsource-parser";
import type { CallEnding } from "../../scoring/calls.js";
import type { Dialect, Vendor } from "./dialect.js";

/** A failure that Reins must put into words for the agent. */
export interface Failure {
  status: number;
  message: string;
  ending?: CallEnding;
}

/** What Anthropic, Gemini and OpenAI call each status. */
const NAMES: Record<number, [anthropic: string, gemini: string, openai: string]> = {
  400: ["invalid_request_error", "INVALID_ARGUMENT", "invalid_prompt"],
  401: ["authentication_error", "UNAUTHENTICATED", "invalid_api_key"],
  402: ["billing_error", "FAILED_PRECONDITION", "insufficient_quota"],
  403: ["permission_error", "PERMISSION_DENIED", "permission_denied"],
  404: ["not_found_error", "NOT_FOUND", "not_found"],
  413: ["request_too_large", "INVALID_ARGUMENT", "context_length_exceeded"],
  429: ["rate_limit_error", "RESOURCE_EXHAUSTED", "rate_limit_exceeded"],
  500: ["api_error", "INTERNAL", "server_error"],
  503: ["overloaded_error", "UNAVAILABLE", "server_error"],
  504: ["timeout_error", "DEADLINE_EXCEEDED", "server_error"],
  529: ["overloaded_error", "UNAVAILABLE", "server_error"],
};

/** An agent compacts its history when it meets its own vendor's words for a full context. */
export function errorBody(
  vendor: Vendor,
  { status, message, ending }: Failure,
): { type?: "error"; error: object } {
  const [type, state, code] = NAMES[status] ?? NAMES[status < 500 ? 400 : 500] ?? [];
  const isOverflow = ending === "context_overflow";
  if (vendor === "gemini") return { error: { code: status, message, status: state } };
  if (vendor === "anthropic") {
    return {
      type: "error",
      error: { type, message: isOverflow ? `prompt is too long: ${message}` : message },
    };
  }
  const kind = status < 500 ? "invalid_request_error" : "server_error";
  return { error: { message, type: kind, param: null, code: isOverflow ? "context_length_exceeded" : code } };
}

/** The same, once a stream has begun and its status is spent. */
export function errorEvent({ vendor, path }: Dialect, failure: Failure): EventSourceMessage {
  const body = errorBody(vendor, failure);
  if (path !== "responses") return { event: "error", data: JSON.stringify(body) };
  const type = "response.failed";
  return {
    event: type,
    data: JSON.stringify({
      type,
      ...body,
      response: { object: "response", status: "failed", output: [], ...body },
    }),
  };
}

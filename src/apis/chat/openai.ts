// What chat completions and Responses share, as two APIs of one service.
import type { Api } from "../api.js";
import { type Failure, nameOfStatus } from "../errors.js";

const CODES = {
  400: "invalid_prompt",
  401: "invalid_api_key",
  402: "insufficient_quota",
  403: "permission_denied",
  404: "not_found",
  413: "context_length_exceeded",
  429: "rate_limit_exceeded",
  500: "server_error",
};

function errorBody({ status, message, isOverflow }: Failure): object {
  const type = status < 500 ? "invalid_request_error" : "server_error";
  return { error: { message, type, param: null, code: nameOfStatus(CODES, isOverflow ? 413 : status) } };
}

export const OPENAI = {
  base: "openai/v1",
  variables: (url, key) => ({
    OPENAI_BASE_URL: `${url}/openai/v1`,
    OPENAI_API_BASE: `${url}/openai/v1`,
    OPENAI_API_KEY: key,
  }),
  keyHeaders(origin, agentsHeaders) {
    const isAzure = /\.azure(-api)?\.(com|net|us|cn)$/.test(origin) || "api-key" in agentsHeaders;
    return isAzure ? ["api-key", "authorization"] : ["authorization", "api-key"];
  },
  passedHeaders: ["openai-beta", "openai-organization", "openai-project"],
  errorBody,
} satisfies Partial<Api>;

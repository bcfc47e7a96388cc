// Anthropic's Messages API.
import { textOf } from "../../json/values.js";
import type { Api, Operation } from "../api.js";
import { type Failure, nameOfStatus } from "../errors.js";
import { choicesOf, read, usageOf } from "./read.js";
import { settingsOf } from "./settings.js";
import { MessageAssembler } from "./stream.js";
import { MessagesWriter } from "./writer.js";

const ERROR_TYPES = {
  400: "invalid_request_error",
  401: "authentication_error",
  402: "billing_error",
  403: "permission_error",
  404: "not_found_error",
  413: "request_too_large",
  429: "rate_limit_error",
  500: "api_error",
  503: "overloaded_error",
  504: "timeout_error",
  529: "overloaded_error",
};

const OPERATIONS: Operation[] = [
  {
    path: "messages",
    summary: "Forward and record a call to Anthropic's Messages API",
    purpose: "generation",
    answerFields: ["content", "stop_reason"],
    sampling: { temperature: "temperature", topP: "top_p", maxOutputTokens: ["max_tokens"] },
    control: {
      path: "messages",
      conversation: ["system", "tools", "tool_choice", "mcp_servers", "container"],
      ask: (content) => ({ messages: [{ role: "user", content }], stream: true }),
      hasToken: (event) => event.get("delta") !== undefined,
    },
    translated: "generation",
  },
  {
    path: "messages/count_tokens",
    summary: "Forward a count of a message's tokens",
    purpose: "lookup",
    answerFields: [],
    translated: (input_tokens) => ({ input_tokens }),
  },
];

const errorBody = ({ status, message, isOverflow }: Failure): object => ({
  type: "error",
  error: {
    type: nameOfStatus(ERROR_TYPES, status),
    message: isOverflow ? `prompt is too long: ${message}` : message,
  },
});

export const messages: Api = {
  name: "messages",
  base: "anthropic/v1",
  operations: OPERATIONS,
  models: {
    describe: (id) => ({ id, type: "model", display_name: id, created_at: "1970-01-01T00:00:00Z" }),
    page: (names) => ({ has_more: false, first_id: names[0], last_id: names.at(-1) }),
  },
  // Its clients add the `/v1`.
  variables: (url, key) => ({
    ANTHROPIC_BASE_URL: `${url}/anthropic`,
    ANTHROPIC_API_KEY: key,
    ...(process.env.ANTHROPIC_AUTH_TOKEN !== undefined && { ANTHROPIC_AUTH_TOKEN: key }),
  }),
  // vLLM reads only a bearer, whatever the API.
  keyHeaders: () => ["x-api-key", "authorization"],
  passedHeaders: ["anthropic-version", "anthropic-beta", "anthropic-workspace-id"],
  resembles: (request, response) =>
    !response.get("choices") &&
    Boolean(
      response.get("content") ?? request.get("system") ?? /"(tool_use_id|input_schema)"/.test(request.text),
    ),
  read,
  choicesOf,
  finishReasonsOf: (response) => [textOf(response.get("stop_reason"))],
  usageOf,
  assembler: () => new MessageAssembler(),
  errorBody,
  errorInStream: (failure) => ({ event: "error", data: JSON.stringify(errorBody(failure)) }),
  translation: { settingsOf, hasPrefills: true, writer: (model) => new MessagesWriter(model) },
};

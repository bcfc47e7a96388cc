// Google's Gemini API.
import { textOf } from "../../json/values.js";
import type { Api, Operation } from "../api.js";
import { type Failure, nameOfStatus } from "../errors.js";
import { choicesOf, read, usageOf } from "./read.js";
import { settingsOf } from "./settings.js";
import { CandidateAssembler } from "./stream.js";
import { GeminiWriter } from "./writer.js";

const ERROR_STATES = {
  400: "INVALID_ARGUMENT",
  401: "UNAUTHENTICATED",
  402: "FAILED_PRECONDITION",
  403: "PERMISSION_DENIED",
  404: "NOT_FOUND",
  429: "RESOURCE_EXHAUSTED",
  500: "INTERNAL",
  503: "UNAVAILABLE",
  504: "DEADLINE_EXCEEDED",
  529: "UNAVAILABLE",
};

const generateContent: Operation = {
  path: "models/{model}:generateContent",
  summary: "Forward and record a call to Gemini's API",
  purpose: "generation",
  answerFields: ["candidates.0", "promptFeedback"],
  sampling: {
    within: "generationConfig",
    temperature: "temperature",
    topP: "topP",
    seed: "seed",
    maxOutputTokens: ["maxOutputTokens"],
  },
  control: {
    path: "models/{model}:streamGenerateContent?alt=sse",
    conversation: [
      "systemInstruction",
      "system_instruction",
      "cachedContent",
      "tools",
      "toolConfig",
      "tool_config",
    ],
    ask: (text) => ({ contents: [{ role: "user", parts: [{ text }] }] }),
    hasToken: (event) => event.get("candidates", 0) !== undefined,
  },
  translated: "generation",
};

const errorBody = ({ status, message }: Failure): object => ({
  error: { code: status, message, status: nameOfStatus(ERROR_STATES, status) },
});

export const gemini: Api = {
  name: "gemini",
  base: "gemini/:version",
  operations: [
    generateContent,
    { ...generateContent, path: "models/{model}:streamGenerateContent", isStream: true },
    {
      path: "models/{model}:countTokens",
      summary: "Forward a count of a request's tokens",
      purpose: "lookup",
      answerFields: [],
      translated: (totalTokens) => ({ totalTokens }),
    },
  ],
  // Its clients add the version. A script keeps any key of its own for Gemini.
  variables: (url, key, role): Record<string, string> =>
    role === "judge" ? {} : { GOOGLE_GEMINI_BASE_URL: `${url}/gemini`, GEMINI_API_KEY: key },
  // Google takes a bearer for an OAuth token.
  keyHeaders: () => ["x-goog-api-key"],
  passedHeaders: [],
  resembles: (request, response) => Boolean(request.get("contents") ?? response.get("candidates")),
  read,
  choicesOf,
  finishReasonsOf: (response) =>
    response
      .get("candidates")
      ?.elements()
      .map((each) => textOf(each.get("finishReason"))) ?? [
      textOf(response.get("promptFeedback", "blockReason")),
    ],
  usageOf,
  assembler: () => new CandidateAssembler(),
  // Its older clients take a comment for a broken event.
  keepAlive: "\n",
  errorBody,
  // Its clients look for an error between events, and pass over one inside.
  errorInStream: (failure) => JSON.stringify(errorBody(failure)),
  translation: { settingsOf, hasPrefills: true, writer: (model) => new GeminiWriter(model) },
};

import { chatCompletions, completions, embeddings } from "./completions.js";
import type { Dialect } from "./dialect.js";
import { countTokens, messages } from "./messages.js";
import { responses, responsesOthers } from "./responses.js";

/** Those whose path says which they are. Gemini's put the model's name first. */
export const DIALECTS: readonly Dialect[] = [
  chatCompletions,
  completions,
  embeddings,
  responses,
  ...responsesOthers,
  messages,
  countTokens,
];

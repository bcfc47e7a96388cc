import { chatCompletions, completions } from "./completions.js";
import type { Dialect } from "./dialect.js";
import { countTokens, messages } from "./messages.js";
import { responses } from "./responses.js";

export const DIALECTS: readonly Dialect[] = [chatCompletions, completions, responses, messages, countTokens];

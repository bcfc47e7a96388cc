import type { EventSourceMessage } from "eventsource-parser";
import { stringify } from "../../json/raw-json.js";
import { newId } from "../../rollout/rollout.js";
import { type ChatAnswer, inputOf, type TextKind } from "./chat-answer.js";
import type { AnswerWriter } from "./translation.js";

const FINISH_REASONS = { stop: "STOP", tools: "STOP", length: "MAX_TOKENS", filtered: "SAFETY" };

export class GeminiWriter implements AnswerWriter {
  readonly #id = newId();

  constructor(private readonly model: string) {}

  whole({ texts, calls, finish, usage }: ChatAnswer): object {
    const parts = [
      ...texts.map(([kind, text]) => textPart(kind, text)),
      ...calls.map((call) => ({ functionCall: { id: call.id, name: call.name, args: inputOf(call) } })),
    ];
    return {
      ...this.#response(parts.length > 0 ? parts : [{ text: "" }], FINISH_REASONS[finish]),
      usageMetadata: {
        promptTokenCount: usage.prompt_tokens,
        cachedContentTokenCount: usage.cached_tokens || undefined,
        candidatesTokenCount: usage.completion_tokens - usage.reasoning_tokens,
        thoughtsTokenCount: usage.reasoning_tokens || undefined,
        totalTokenCount: usage.prompt_tokens + usage.completion_tokens,
      },
    };
  }

  piece(kind: TextKind, text: string): EventSourceMessage[] {
    return [{ data: stringify(this.#response([textPart(kind, text)])) }];
  }

  end(answer: ChatAnswer): EventSourceMessage[] {
    return [{ data: stringify(this.whole({ ...answer, texts: [] })) }];
  }

  #response(parts: object[], finishReason?: string): object {
    const candidate = { index: 0, content: { role: "model", parts }, finishReason };
    return { candidates: [candidate], modelVersion: this.model, responseId: this.#id };
  }
}

const textPart = (kind: TextKind, text: string): object =>
  kind === "reasoning" ? { text, thought: true } : { text };

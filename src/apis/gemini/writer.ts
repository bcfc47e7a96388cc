import type { EventSourceMessage } from "eventsource-parser";
import { stringify } from "../../json/raw-json.js";
import { newId } from "../../schemas/rollout.js";
import { type ChatAnswer, inputOf } from "../chat/translated-answer.js";
import type { TextKind } from "../neutral.js";
import type { AnswerWriter } from "../translation.js";

const FINISH_REASONS = { stop: "STOP", tools: "STOP", length: "MAX_TOKENS", filtered: "SAFETY" };

/** An agent may leave thoughts and ids out of its history, but keeps a call's signature. So that carries both. */
const SIGNATURE = /^reins([\w-]*):(.*)$/s;

const signatureOf = (id: string, reasoning: string): string | undefined =>
  id || reasoning ? Buffer.from(`reins${id}:${reasoning}`).toString("base64") : undefined;

export function readSignature(signature: string): { id?: string; reasoning?: string } {
  const [, id, reasoning] = SIGNATURE.exec(Buffer.from(signature, "base64").toString()) ?? [];
  return { id, reasoning };
}

export class GeminiWriter implements AnswerWriter {
  readonly #id = newId();

  constructor(private readonly model: string) {}

  whole(answer: ChatAnswer): object {
    return this.#last(answer, answer.texts);
  }

  piece(kind: TextKind, text: string): EventSourceMessage[] {
    return [{ data: stringify(this.#response([textPart(kind, text)])) }];
  }

  end(answer: ChatAnswer): EventSourceMessage[] {
    return [{ data: stringify(this.#last(answer, [])) }];
  }

  #last({ texts, calls, finish, usage }: ChatAnswer, unsent: ChatAnswer["texts"]): object {
    const reasoning = texts.find(([kind]) => kind === "reasoning")?.[1];
    const parts = [
      ...unsent.map(([kind, text]) => textPart(kind, text)),
      ...calls.map((call, at) => ({
        functionCall: { id: call.id, name: call.name, args: inputOf(call) },
        thoughtSignature: signatureOf(call.signatures ? call.id : "", (at === 0 && reasoning) || ""),
      })),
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

  #response(parts: object[], finishReason?: string): object {
    const candidate = { index: 0, content: { role: "model", parts }, finishReason };
    return { candidates: [candidate], modelVersion: this.model, responseId: this.#id };
  }
}

const textPart = (kind: TextKind, text: string): object =>
  kind === "reasoning" ? { text, thought: true } : { text };

import type { EventSourceMessage } from "eventsource-parser";
import { newId } from "../../schemas/rollout.js";
import type { ToolCall } from "../../schemas/steps.js";
import { type ChatAnswer, inputOf } from "../chat/translated-answer.js";
import type { TextKind } from "../neutral.js";
import { type AnswerWriter, namedEvent } from "../translation.js";

const STOP_REASONS = { stop: "end_turn", tools: "tool_use", length: "max_tokens", filtered: "refusal" };
/** Clients keep a thinking block only if it is signed. Nothing checks this one. */
const SIGNATURE = "cmVpbnM=";

export class MessagesWriter implements AnswerWriter {
  readonly #id = `msg_${newId()}`;
  #blocks = 0;
  #hasStarted = false;
  #open: TextKind | undefined;

  constructor(private readonly model: string) {}

  whole(answer: ChatAnswer): object {
    const content = [
      ...answer.texts.map(([kind, text]) => textBlock(kind, text, SIGNATURE)),
      ...answer.calls.map((call) => toolBlock(call, inputOf(call))),
    ];
    return { ...this.#message(), content, ...stopOf(answer), usage: usageOf(answer) };
  }

  piece(kind: TextKind, text: string): EventSourceMessage[] {
    const events = this.#open === kind ? [] : this.#startBlock(textBlock(kind, "", ""));
    this.#open = kind;
    return [
      ...events,
      this.#delta(
        kind === "reasoning" ? { type: "thinking_delta", thinking: text } : { type: "text_delta", text },
      ),
    ];
  }

  end(answer: ChatAnswer): EventSourceMessage[] {
    const calls = answer.calls.flatMap((call) => [
      ...this.#startBlock(toolBlock(call, {})),
      this.#delta({ type: "input_json_delta", partial_json: inputOf(call).text }),
    ]);
    const last = namedEvent("message_delta", { delta: stopOf(answer), usage: usageOf(answer) });
    return [...calls, ...this.#finishBlock(), last, namedEvent("message_stop")];
  }

  #message(): object {
    return { id: this.#id, type: "message", role: "assistant", model: this.model };
  }

  #startBlock(content_block: object): EventSourceMessage[] {
    return [
      ...this.#finishBlock(),
      namedEvent("content_block_start", { index: this.#blocks++, content_block }),
    ];
  }

  /** Before the first block, it is the message that must be started. */
  #finishBlock(): EventSourceMessage[] {
    if (!this.#hasStarted) {
      this.#hasStarted = true;
      const usage = { input_tokens: 0, output_tokens: 0 };
      return [
        namedEvent("message_start", {
          message: { ...this.#message(), content: [], stop_reason: null, stop_sequence: null, usage },
        }),
      ];
    }
    const signature =
      this.#open === "reasoning" ? [this.#delta({ type: "signature_delta", signature: SIGNATURE })] : [];
    this.#open = undefined;
    return [...signature, namedEvent("content_block_stop", { index: this.#blocks - 1 })];
  }

  #delta(delta: object): EventSourceMessage {
    return namedEvent("content_block_delta", { index: this.#blocks - 1, delta });
  }
}

const textBlock = (kind: TextKind, text: string, signature: string): object =>
  kind === "reasoning" ? { type: "thinking", thinking: text, signature } : { type: "text", text };

const toolBlock = ({ id, name }: ToolCall, input: unknown): object => ({ type: "tool_use", id, name, input });

function stopOf({ finish, stopSequence, texts }: ChatAnswer): object {
  if (texts.some(([kind]) => kind === "refusal")) return { stop_reason: "refusal", stop_sequence: null };
  if (finish === "stop" && stopSequence !== null)
    return { stop_reason: "stop_sequence", stop_sequence: stopSequence };
  return { stop_reason: STOP_REASONS[finish], stop_sequence: null };
}

const usageOf = ({ usage }: ChatAnswer): object => ({
  input_tokens: usage.prompt_tokens - usage.cached_tokens - usage.cache_write_tokens,
  cache_read_input_tokens: usage.cached_tokens,
  cache_creation_input_tokens: usage.cache_write_tokens,
  output_tokens: usage.completion_tokens,
});

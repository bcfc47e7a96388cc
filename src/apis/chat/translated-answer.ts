import { parseOrUndefined, RawJson } from "../../json/raw-json.js";
import { isFilledList, isPresent, textOf } from "../../json/values.js";
import { newId } from "../../schemas/rollout.js";
import type { ToolCall } from "../../schemas/steps.js";
import { NO_USAGE, type Usage } from "../../scoring/usage.js";
import { plain, type TextKind } from "../neutral.js";
import { answerIn, usageOf } from "./read.js";

/** Holds arguments that are no JSON object, where an API has room only for one. The agent's tool then objects. */
export const NOT_JSON = "arguments_that_are_not_json";

/** Gemini refuses a history without its thought signatures. Google puts them in the first, and OpenRouter in the second. */
export interface Signatures {
  extra_content?: RawJson;
  reasoning_details?: RawJson;
}

export interface AnsweredCall extends ToolCall {
  /** What the server must be sent with this call in later requests. */
  signatures?: Signatures;
}

/** The first choice of a chat completion. */
export interface ChatAnswer {
  texts: [TextKind, string][];
  calls: AnsweredCall[];
  finish: "stop" | "tools" | "length" | "filtered";
  /** The stop sequence that ended it, if the server says. */
  stopSequence: string | null;
  usage: Usage & { reasoning_tokens: number };
}

/** Of a message, or of a stream's piece of one. */
export const textsOf = (message: RawJson | undefined): [TextKind, string][] =>
  (message ? answerIn(message) : []).flatMap((item) => {
    const text = "text" in item ? plain(item.text) : "";
    return text ? [[item.kind as TextKind, text]] : [];
  });

export function chatAnswerOf(response: RawJson): ChatAnswer {
  const choice = response.get("choices", 0);
  const calls = (choice?.get("message", "tool_calls")?.elements() ?? []).map((call, at) => ({
    id: textOf(call.get("id")) || `call_${newId()}`,
    name: textOf(call.get("function", "name")),
    arguments: textOf(call.get("function", "arguments")),
    signatures: signaturesOf(call, at === 0 ? choice?.get("message") : undefined),
  }));
  const reason = textOf(choice?.get("finish_reason"));
  // vLLM's name, and SGLang's. A number is the id of a token that ends any answer.
  const stop = [choice?.get("stop_reason"), choice?.get("matched_stop")].find(
    (raw) => raw?.kind === "string",
  );
  return {
    texts: textsOf(choice?.get("message")),
    calls,
    finish:
      reason === "length"
        ? reason
        : reason === "content_filter"
          ? "filtered"
          : calls.length > 0
            ? "tools"
            : "stop",
    stopSequence: stop?.asText() ?? null,
    usage: {
      ...(usageOf(response) ?? NO_USAGE),
      reasoning_tokens:
        Number(response.get("usage", "completion_tokens_details", "reasoning_tokens")?.text) || 0,
    },
  };
}

/** `message` is given with its first call. */
function signaturesOf(call: RawJson, message: RawJson | undefined): Signatures | undefined {
  const extra_content = [call.get("extra_content")].find(isPresent);
  const reasoning_details = [message?.get("reasoning_details")].find(
    (details) => isFilledList(details) && /"(signature|data)":/.test(details.text),
  );
  return extra_content || reasoning_details ? { extra_content, reasoning_details } : undefined;
}

export function inputOf({ arguments: text }: ToolCall): RawJson {
  const input = parseOrUndefined(text.trim() || "{}");
  return input?.kind === "object" ? input.finite().oneLine() : RawJson.of({ [NOT_JSON]: text });
}

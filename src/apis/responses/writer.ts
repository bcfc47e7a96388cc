import type { EventSourceMessage } from "eventsource-parser";
import { newId } from "../../schemas/rollout.js";
import type { ToolCall } from "../../schemas/steps.js";
import { type ChatAnswer, inputOf } from "../chat/translated-answer.js";
import type { TextKind, Tool } from "../neutral.js";
import { type AnswerWriter, namedEvent } from "../translation.js";

/** What each kind of text is called: its part, its member there, and its events. */
const NAMES = {
  reasoning: {
    part: "summary_text",
    member: "text",
    events: "reasoning_summary_text",
    partEvents: "reasoning_summary_part",
  },
  text: { part: "output_text", member: "text", events: "output_text", partEvents: "content_part" },
  refusal: { part: "refusal", member: "refusal", events: "refusal", partEvents: "content_part" },
};
const INCOMPLETE: Partial<Record<ChatAnswer["finish"], string>> = {
  length: "max_output_tokens",
  filtered: "content_filter",
};

interface Text {
  id: string;
  kind: TextKind;
  text: string;
}

export class ResponsesWriter implements AnswerWriter {
  readonly #head: object;
  readonly #output: object[] = [];
  #open: Text | undefined;
  #events = 0;

  constructor(
    model: string,
    private readonly tools: ReadonlyMap<string, Tool>,
  ) {
    const created_at = Math.floor(Date.now() / 1000);
    this.#head = { id: `resp_${newId()}`, object: "response", created_at, model, error: null };
  }

  whole(answer: ChatAnswer): object {
    const texts = answer.texts.map(([kind, text]) => textItem(newText(kind, text), true));
    return this.#response(answer, [...texts, ...answer.calls.map((call) => this.#callItem(call).item)]);
  }

  piece(kind: TextKind, delta: string): EventSourceMessage[] {
    const events: EventSourceMessage[] = [];
    let open = this.#open;
    if (open?.kind !== kind) {
      open = newText(kind, "");
      events.push(
        ...this.#finishText(),
        this.#itemEvent("added", textItem(open, false)),
        this.#textEvent(open, `${NAMES[kind].partEvents}.added`, { part: partOf(open) }),
      );
      this.#open = open;
    }
    open.text += delta;
    return [...events, this.#textEvent(open, `${NAMES[kind].events}.delta`, { delta })];
  }

  end(answer: ChatAnswer): EventSourceMessage[] {
    const events = this.#finishText();
    for (const call of answer.calls) {
      const { item, member, text } = this.#callItem(call);
      const place = { item_id: item.id, output_index: this.#output.length };
      events.push(
        this.#itemEvent("added", { ...item, [member]: "", status: "in_progress" }),
        this.#event(`${item.type}_${member}.delta`, { ...place, delta: text }),
        this.#event(`${item.type}_${member}.done`, { ...place, [member]: text }),
        this.#itemEvent("done", item),
      );
      this.#output.push(item);
    }
    const response = this.#response(answer, this.#output);
    return [...events, this.#event(response.status, { response })];
  }

  /** Before the first item, it is the response that must be started. */
  #finishText(): EventSourceMessage[] {
    const open = this.#open;
    if (!open) {
      const response = { ...this.#head, status: "in_progress", output: [] };
      return [this.#event("created", { response }), this.#event("in_progress", { response })];
    }
    const { events, partEvents, member } = NAMES[open.kind];
    const item = textItem(open, true);
    const closing = [
      this.#textEvent(open, `${events}.done`, { [member]: open.text }),
      this.#textEvent(open, `${partEvents}.done`, { part: partOf(open) }),
      this.#itemEvent("done", item),
    ];
    this.#output.push(item);
    return closing;
  }

  #callItem(call: ToolCall): { item: { type: string; id: string }; member: string; text: string } {
    const { name, namespace, takesText } = this.tools.get(call.name) ?? { name: call.name };
    const [type, member, prefix] = takesText
      ? ["custom_tool_call", "input", "ctc"]
      : ["function_call", "arguments", "fc"];
    const text = (takesText ? inputOf(call).get("input")?.asText() : undefined) ?? call.arguments;
    const item = {
      type,
      id: `${prefix}_${newId()}`,
      call_id: call.id,
      name,
      namespace,
      [member]: text,
      status: "completed",
    };
    return { item, member, text };
  }

  #response(
    { finish, usage }: ChatAnswer,
    output: readonly object[],
  ): { status: string } & Record<string, unknown> {
    const reason = INCOMPLETE[finish];
    return {
      ...this.#head,
      status: reason ? "incomplete" : "completed",
      incomplete_details: reason ? { reason } : null,
      output,
      usage: {
        input_tokens: usage.prompt_tokens,
        input_tokens_details: { cached_tokens: usage.cached_tokens },
        output_tokens: usage.completion_tokens,
        output_tokens_details: { reasoning_tokens: usage.reasoning_tokens },
        total_tokens: usage.prompt_tokens + usage.completion_tokens,
      },
    };
  }

  #itemEvent(change: "added" | "done", item: object): EventSourceMessage {
    return this.#event(`output_item.${change}`, { output_index: this.#output.length, item });
  }

  #textEvent({ id, kind }: Text, type: string, members: object): EventSourceMessage {
    const index = kind === "reasoning" ? "summary_index" : "content_index";
    const logprobs = type.startsWith("output_text") ? [] : undefined;
    return this.#event(type, {
      item_id: id,
      output_index: this.#output.length,
      [index]: 0,
      ...members,
      logprobs,
    });
  }

  #event(type: string, members: object): EventSourceMessage {
    return namedEvent(`response.${type}`, { sequence_number: this.#events++, ...members });
  }
}

const newText = (kind: TextKind, text: string): Text => ({
  id: `${kind === "reasoning" ? "rs" : "msg"}_${newId()}`,
  kind,
  text,
});

const partOf = ({ kind, text }: Text): object => ({
  type: NAMES[kind].part,
  [NAMES[kind].member]: text,
  annotations: kind === "text" ? [] : undefined,
});

/** Reasoning goes in the summary, which is the part that every client shows and sends back. */
function textItem(text: Text, isDone: boolean): object {
  const parts = isDone ? [partOf(text)] : [];
  if (text.kind === "reasoning") return { type: "reasoning", id: text.id, summary: parts };
  return {
    type: "message",
    id: text.id,
    role: "assistant",
    status: isDone ? "completed" : "in_progress",
    content: parts,
  };
}

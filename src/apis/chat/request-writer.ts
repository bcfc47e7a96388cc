import { RawJson } from "../../json/raw-json.js";
import { isPresent, textOf } from "../../json/values.js";
import {
  type CallItem,
  type Item,
  isInstruction,
  type Part,
  plain,
  type Text,
  type Tool,
} from "../neutral.js";
import { flatName, refuse } from "../translation.js";
import { unpackId } from "./call-ids.js";
import { NOT_JSON } from "./translated-answer.js";

/** What of a request bears on how its answer is given. */
export interface Asked {
  /** Of the tool calls in its history, as the agent knows them. */
  callIds: string[];
  /** The start of the answer, if the agent wrote that. */
  prefill: string;
}

interface Assistant {
  text: Text[];
  reasoning: Text[];
  calls: object[];
  signatures?: RawJson;
}

const EMPTY = '""';
const NO_PARAMETERS = { type: "object", properties: {} };
const TEXT_INPUT = { type: "object", properties: { input: { type: "string" } }, required: ["input"] };

/** Gathers a chat completion's messages and tools, in the form that the most chat templates accept. */
export class ChatRequestWriter {
  readonly asked: Asked = { callIds: [], prefill: "" };
  /** By the names that the model knows them by. */
  readonly tools = new Map<string, Tool>();
  /** By their tool's name, the ids of the calls that have no result yet. */
  readonly #unanswered = new Map<string, string[]>();
  readonly #system: Part[] = [];
  readonly #messages: object[] = [];
  readonly #tools: object[] = [];
  /** The other APIs may tell one answer in several items. */
  #assistant: Assistant | undefined;
  /** A tool's message can hold only text, so its images follow the last result as the user's. */
  #toolImages: Part[] = [];

  /** Throws `UntranslatableError`. */
  add(item: Item): void {
    if (item.untranslatable) refuse(item.untranslatable);
    for (const part of "parts" in item ? item.parts : [])
      if (part.untranslatable) refuse(part.untranslatable);
    if (item.kind === "message") this.#addMessage(item.role, item.parts);
    else if (item.kind === "call") this.#addCall(item);
    else if (item.kind === "result") this.#addResult(item);
    else if (item.kind === "tools") for (const tool of item.tools) this.#addTool(tool);
    else if ("text" in item) this.#answer()[item.kind === "reasoning" ? item.kind : "text"].push(item.text);
  }

  /** The settings with which the model goes on from a last answer, and starts no other. Call it once all is added. */
  prefill(): Record<string, boolean> {
    const last = this.#assistant;
    if (!last || last.calls.length > 0) return {};
    this.asked.prefill = spliced(last.text).asText();
    if (this.asked.prefill || spliced(last.reasoning).text !== EMPTY)
      return { continue_final_message: true, add_generation_prompt: false };
    this.#assistant = undefined;
    return {};
  }

  /** A setting that is null is left out, and so is a choice among no tools, which servers refuse. */
  build(settings: Iterable<[string, unknown]>): RawJson {
    this.#endTurn();
    const system = this.#system.length > 0 ? [{ role: "system", content: joined(this.#system) }] : [];
    const members = new Map<string, unknown>([["messages", [...system, ...this.#messages]]]);
    if (this.#tools.length > 0) members.set("tools", this.#tools);
    for (const [name, value] of settings) {
      const isIdle = this.#tools.length === 0 && ["tool_choice", "parallel_tool_calls"].includes(name);
      if (
        !isIdle &&
        !members.has(name) &&
        value !== undefined &&
        (!(value instanceof RawJson) || isPresent(value))
      )
        members.set(name, value);
    }
    return RawJson.object(members);
  }

  #addMessage(role: string, parts: readonly Part[]): void {
    if (role !== "user" && !isInstruction({ role })) refuse(`the role "${role}"`);
    // Many templates allow one system message, at the start. A later one is said by the user.
    const isFirst = this.#messages.length === 0 && !this.#assistant;
    if (role !== "user" && isFirst && parts.every((part) => "text" in part)) {
      for (const part of parts) this.#system.push(part);
    } else if (parts.length > 0) {
      this.#endTurn();
      this.#messages.push({ role: "user", content: contentOf(parts) });
    }
  }

  #addCall(call: CallItem): void {
    const agentsId = call.id || `call_${this.asked.callIds.length}`;
    const { id, extra_content, reasoning_details } = unpackId(agentsId);
    const answer = this.#answer();
    this.asked.callIds.push(agentsId);
    this.#unanswered.get(call.name)?.push(agentsId) ?? this.#unanswered.set(call.name, [agentsId]);
    answer.signatures ??= reasoning_details;
    const written = { name: flatName(call), arguments: spliced([argumentsOf(call)]) };
    answer.calls.push({ id, type: "function", function: written, extra_content });
  }

  #addResult({ id, name, parts, isError }: Extract<Item, { kind: "result" }>): void {
    const unanswered = (name !== undefined && this.#unanswered.get(name)) || [];
    const [callId = id] = unanswered.splice(Math.max(0, unanswered.indexOf(id)), 1);
    // Chat completions has no mark for a tool that failed.
    const mark = isError && !/error/i.test(joined(parts).text) ? [{ text: "Error:" }] : [];
    this.#endAnswer();
    this.#messages.push({
      role: "tool",
      tool_call_id: unpackId(callId).id,
      content: joined([...mark, ...parts]),
    });
    for (const part of parts) if ("image" in part) this.#toolImages.push(part);
  }

  #addTool(tool: Tool): void {
    if (tool.untranslatable) refuse(tool.untranslatable);
    const { namespace, takesText } = tool;
    const name = flatName(tool);
    this.tools.set(name, { name: tool.name, namespace, takesText });
    const description =
      tool.description instanceof RawJson ? [tool.description].find(isPresent) : tool.description;
    const parameters = takesText ? TEXT_INPUT : ([tool.parameters].find(isPresent) ?? NO_PARAMETERS);
    this.#tools.push({
      type: "function",
      function: { name, description, parameters, strict: tool.isStrict || undefined },
    });
  }

  #answer(): Assistant {
    if (!this.#assistant) this.#endTurn();
    this.#assistant ??= { text: [], reasoning: [], calls: [] };
    return this.#assistant;
  }

  #endAnswer(): void {
    if (!this.#assistant) return;
    const { calls, signatures } = this.#assistant;
    const [text, reasoning] = [spliced(this.#assistant.text), spliced(this.#assistant.reasoning)];
    this.#assistant = undefined;
    this.#messages.push({
      role: "assistant",
      content: text.text === EMPTY && calls.length > 0 ? null : text,
      // vLLM reads the second name, and SGLang and llama.cpp the first.
      ...(reasoning.text !== EMPTY && { reasoning_content: reasoning, reasoning }),
      ...(calls.length > 0 && { tool_calls: calls, reasoning_details: signatures }),
    });
  }

  #endTurn(): void {
    this.#endAnswer();
    const images = this.#toolImages.splice(0);
    if (images.length > 0) this.#messages.push({ role: "user", content: contentOf(images) });
  }
}

function spliced(texts: readonly Text[], separator = ""): RawJson {
  const escaped = (text: Text): string =>
    (typeof text === "string"
      ? JSON.stringify(text)
      : text?.kind === "string"
        ? text.text
        : JSON.stringify(textOf(text))
    ).slice(1, -1);
  return new RawJson(`"${texts.map(escaped).join(separator)}"`);
}

const joined = (parts: readonly Part[]): RawJson =>
  spliced(
    parts.filter((part) => "text" in part).map(({ text }) => text),
    "\\n",
  );

function contentOf(parts: readonly Part[]): RawJson | object[] {
  if (parts.every((part) => "text" in part)) return joined(parts);
  return parts.map((part) =>
    "text" in part
      ? { type: "text", text: spliced([part.text]) }
      : { type: "image_url", image_url: { url: part.image, detail: part.detail } },
  );
}

/** As text again, and as the model wrote them if they were not JSON. */
function argumentsOf({ arguments: given, takesText }: CallItem): Text {
  if (takesText) return JSON.stringify({ input: plain(given) });
  if (typeof given === "string" || given?.kind === "string") return given;
  return textOf(given?.get(NOT_JSON) ?? given) || "{}";
}

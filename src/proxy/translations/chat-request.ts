import { RawJson } from "../../json/raw-json.js";
import { isPresent, textOf } from "../../trajectory/answer.js";
import { unpackId } from "./call-ids.js";
import { NOT_JSON } from "./chat-answer.js";

/** A request's own text stays as the JSON that it came in, which saves decoding and encoding all of it. */
export type Text = string | RawJson | undefined;

export type Part = { text: Text } | { image: string; detail?: RawJson };

export interface FunctionTool {
  name: unknown;
  description?: unknown;
  parameters?: unknown;
  strict?: unknown;
}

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

/** Gathers a chat completion's messages and tools, in the form that the most chat templates accept. */
export class ChatRequest {
  readonly asked: Asked = { callIds: [], prefill: "" };
  readonly #system: Part[] = [];
  readonly #messages: object[] = [];
  readonly #tools: object[] = [];
  /** The other APIs may tell one answer in several items. */
  #assistant: Assistant | undefined;
  /** A tool's message can hold only text, so its images follow the last result as the user's. */
  #toolImages: Part[] = [];

  /** Many templates allow one system message, at the start. A later one is said by the user. */
  system(parts: readonly Part[]): void {
    if (this.#messages.length > 0 || this.#assistant || parts.some((part) => "image" in part))
      this.user(parts);
    else for (const part of parts) this.#system.push(part);
  }

  user(parts: readonly Part[]): void {
    if (parts.length === 0) return;
    this.#endTurn();
    this.#messages.push({ role: "user", content: contentOf(parts) });
  }

  say(kind: "text" | "reasoning", text: Text): void {
    this.#answer()[kind].push(text);
  }

  /** Unless the answer has its reasoning already. */
  recall(reasoning: string): void {
    if (this.#answer().reasoning.length === 0) this.say("reasoning", reasoning);
  }

  call(agentsId: string, name: string, text: Text): void {
    const { id, extra_content, reasoning_details } = unpackId(agentsId);
    const answer = this.#answer();
    this.asked.callIds.push(agentsId);
    answer.signatures ??= reasoning_details;
    answer.calls.push({
      id,
      type: "function",
      function: { name, arguments: spliced([text]) },
      extra_content,
    });
  }

  result(id: string, parts: readonly Part[]): void {
    this.#endAnswer();
    this.#messages.push({ role: "tool", tool_call_id: unpackId(id).id, content: joined(parts) });
    for (const part of parts) if ("image" in part) this.#toolImages.push(part);
  }

  tool({ name, description, parameters, strict }: FunctionTool): void {
    const given = (value: unknown): unknown =>
      value instanceof RawJson && value.kind === "null" ? undefined : value;
    const declared = {
      name,
      description: given(description),
      parameters: given(parameters) ?? NO_PARAMETERS,
    };
    this.#tools.push({ type: "function", function: { ...declared, strict: strict === true || undefined } });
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
  build(settings: Record<string, unknown>, others: Iterable<[string, unknown]> = []): RawJson {
    this.#endTurn();
    const system = this.#system.length > 0 ? [{ role: "system", content: joined(this.#system) }] : [];
    const members = new Map<string, unknown>([["messages", [...system, ...this.#messages]]]);
    if (this.#tools.length > 0) members.set("tools", this.#tools);
    for (const [name, value] of [...Object.entries(settings), ...others]) {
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

/** A call's arguments as text again, and as the model wrote them if they were not JSON. */
export function argumentsOf(input: RawJson | undefined): string {
  return textOf(input?.get(NOT_JSON) ?? input) || "{}";
}

export const namedTool = (name: unknown): object => ({ type: "function", function: { name } });

export const schemaFormat = (schema: unknown, more: object = {}): object => ({
  type: "json_schema",
  json_schema: { name: "answer", ...more, schema },
});

/** Chat completions has levels where the others have a budget, or more levels. */
export function effortOf(level: RawJson | undefined, budget?: RawJson): string | undefined {
  const name = textOf(level).toLowerCase();
  if (name) return ["max", "xhigh"].includes(name) ? "high" : name;
  const tokens = Number(budget?.text);
  if (tokens === 0) return "none";
  if (!(tokens > 0)) return undefined;
  return tokens <= 2048 ? "low" : tokens <= 16_384 ? "medium" : "high";
}

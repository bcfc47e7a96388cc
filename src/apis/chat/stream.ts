import { RawJson } from "../../json/raw-json.js";
import { textOf } from "../../json/values.js";
import type { Assembler } from "../api.js";
import { Draft } from "../draft.js";
import { errorOf } from "../errors.js";

/** Some servers send a chunk with only the role before they have begun to work. */
export function hasToken(chunk: RawJson): boolean {
  const choice = chunk.get("choices", 0);
  const pieces = ["content", "reasoning_content", "reasoning"].map((name) => choice?.get("delta", name));
  return [...pieces, choice?.get("text"), choice?.get("finish_reason")].some(textOf);
}

export function chatChunksOf(response: RawJson, wantsUsage: boolean): RawJson[] {
  const choices = choicesOf(response).flatMap((choice) => {
    const message = choice.get("message");
    const calls = message?.get("tool_calls")?.elements() ?? [];
    const tool_calls = calls.length > 0 ? calls.map((call, index) => call.with({ index })) : undefined;
    // Log probabilities come with the ending: OpenAI's client counts those of a choice's first chunk twice.
    return [
      { index: choice.get("index"), delta: message?.with({ tool_calls }) ?? {}, finish_reason: null },
      choice.with({ message: undefined, delta: {} }),
    ];
  });
  return chunksOf(response, choices, wantsUsage, { object: "chat.completion.chunk" });
}

export const textChunksOf = (response: RawJson, wantsUsage: boolean): RawJson[] =>
  chunksOf(response, choicesOf(response), wantsUsage);

function choicesOf(response: RawJson): RawJson[] {
  const choices = response.get("choices")?.elements() ?? [];
  return choices.map((choice, index) => choice.with({ index: choice.get("index") ?? index }));
}

/** Each is made from the response itself, since a copy of it would be scanned again, with all the prompt's ids. */
function chunksOf(
  response: RawJson,
  choices: readonly unknown[],
  wantsUsage: boolean,
  changes = {},
): RawJson[] {
  const later = { ...changes, prompt_token_ids: undefined, prompt_logprobs: undefined };
  const chunks = choices.map((choice, index) =>
    response.with({ ...(index === 0 ? changes : later), choices: [choice], usage: undefined }),
  );
  return wantsUsage ? [...chunks, response.with({ ...later, choices: [] })] : chunks;
}

export class ChunkAssembler implements Assembler {
  progress: Assembler["progress"] = "open";
  readonly #response = new Draft();
  readonly #choices = new Map<Draft, { isFinished: boolean; toolCalls: ToolCalls }>();

  constructor(
    private readonly object: string,
    private readonly choicesAsked: number,
  ) {}

  add(chunk: RawJson): void {
    for (const [name, value] of chunk.members()) {
      if (name !== "choices") this.#response.set(name, value);
      else for (const choice of value.elements()) this.#addChoice(choice);
    }
    const error = errorOf(chunk);
    if (error) this.#response.set("error", error);
    if (error) this.progress = "ended";
    else
      this.progress =
        this.#finished() >= Math.max(this.choicesAsked, this.#choices.size) ? "complete" : "open";
  }

  /** A server may give fewer choices than were asked for, or never say why one ended, and still mean this. */
  done(): void {
    if (this.#choices.size > 0 && [0, this.#choices.size].includes(this.#finished())) this.progress = "ended";
  }

  result(): RawJson {
    return this.#response.toRaw().with({ object: this.object });
  }

  #finished(): number {
    return [...this.#choices.values()].filter(({ isFinished }) => isFinished).length;
  }

  #addChoice(piece: RawJson): void {
    const choice = this.#response.item("choices", piece.get("index"));
    const state = this.#choices.get(choice) ?? { isFinished: false, toolCalls: new ToolCalls() };
    this.#choices.set(choice, state);
    for (const [name, value] of piece.members()) {
      if (name === "delta") addDelta(choice.child("message"), value, state.toolCalls);
      else if (name === "logprobs" && value.kind === "object") addDelta(choice.child(name), value);
      else if (name === "text" || name === "token_ids") choice.append(name, value);
      else choice.set(name, value);
    }
    if (textOf(piece.get("finish_reason"))) state.isFinished = true;
  }
}

/** Tells a choice's tool calls apart. Gemini and Groq give several the same index, or none. */
class ToolCalls {
  readonly #calls: { index: string; id: string }[] = [];

  /** Where the call that this piece belongs to stands among them. */
  positionOf(piece: RawJson): number {
    const [index, id] = [textOf(piece.get("index")), textOf(piece.get("id"))];
    const isNamed = textOf(piece.get("function", "name")) !== "";
    const byId = id
      ? this.#calls.findLastIndex((call) => call.id === id && (!index || call.index === index))
      : -1;
    if (byId >= 0) return byId;
    const byIndex = this.#calls.findLastIndex((call) => call.index === index);
    const open = this.#calls[byIndex];
    // Some servers give every piece of one call a new id, but only the first a name.
    const isAnother = isNamed && (id ? Boolean(open?.id) : !index);
    if (open && !isAnother) {
      open.id ||= id;
      return byIndex;
    }
    return this.#calls.push({ index, id }) - 1;
  }
}

/** Some servers repeat these in every piece. All other text is joined. */
const SENT_WHOLE = new Set(["role", "id", "type", "name"]);

function addDelta(draft: Draft, delta: RawJson, toolCalls?: ToolCalls): void {
  for (const [name, value] of delta.members()) {
    if (name === "tool_calls" && toolCalls) {
      for (const call of value.elements()) {
        addDelta(draft.item(name, RawJson.of(toolCalls.positionOf(call))), call.with({ index: undefined }));
      }
    } else if (value.kind === "object") {
      addDelta(draft.child(name), value);
    } else if (!SENT_WHOLE.has(name)) {
      draft.append(name, value);
    } else if (value.text !== '""') {
      draft.set(name, value);
    }
  }
}

import { RawJson } from "../../json/raw-json.js";
import { hasError } from "../record.js";
import type { Assembler, Dialect } from "./dialect.js";
import { Draft } from "./draft.js";

const finishReason = (response: RawJson): RawJson | undefined => response.get("choices", 0, "finish_reason");

export const chatCompletions: Dialect = {
  vendor: "openai",
  path: "chat/completions",
  summary: "Forward and record a chat completion",
  isRecorded: true,
  assembler: () => new ChunkAssembler("chat.completion"),
  finishReason,
  asChunks(response, wantsUsage) {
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
    return chunksOf(response.with({ object: "chat.completion.chunk" }), choices, wantsUsage);
  },
};

export const completions: Dialect = {
  vendor: "openai",
  path: "completions",
  summary: "Forward and record a text completion",
  isRecorded: true,
  assembler: () => new ChunkAssembler("text_completion"),
  finishReason,
  asChunks: (response, wantsUsage) => chunksOf(response, choicesOf(response), wantsUsage),
};

function choicesOf(response: RawJson): RawJson[] {
  const choices = response.get("choices")?.elements() ?? [];
  return choices.map((choice, index) => choice.with({ index: choice.get("index") ?? index }));
}

function chunksOf(response: RawJson, choices: readonly unknown[], wantsUsage: boolean): RawJson[] {
  const first = response.with({ choices: undefined, usage: undefined });
  const later = first.with({ prompt_token_ids: undefined, prompt_logprobs: undefined });
  const chunks = choices.map((choice, index) => (index === 0 ? first : later).with({ choices: [choice] }));
  return wantsUsage ? [...chunks, later.with({ choices: [], usage: response.get("usage") })] : chunks;
}

class ChunkAssembler implements Assembler {
  progress: Assembler["progress"] = "open";
  readonly #response = new Draft();

  constructor(private readonly object: string) {}

  add(chunk: RawJson): void {
    for (const [name, value] of chunk.members()) {
      if (name !== "choices") this.#response.set(name, value);
      else for (const choice of value.elements()) this.#addChoice(choice);
    }
    if (hasError(chunk)) this.progress = "ended";
  }

  result(): RawJson {
    return this.#response.toRaw().with({ object: this.object });
  }

  #addChoice(piece: RawJson): void {
    const choice = this.#response.item("choices", piece.get("index"));
    for (const [name, value] of piece.members()) {
      if (name === "delta") addDelta(choice.child("message"), value);
      else if (name === "logprobs" && value.kind === "object") addDelta(choice.child(name), value);
      else if (name === "text" || name === "token_ids") choice.append(name, value);
      else choice.set(name, value);
    }
    if (piece.get("finish_reason")?.kind === "string") this.progress = "complete";
  }
}

/** Some servers repeat these in every piece. All other text is joined. */
const SENT_WHOLE = new Set(["role", "id", "type", "name"]);

function addDelta(draft: Draft, delta: RawJson): void {
  for (const [name, value] of delta.members()) {
    if (name === "tool_calls") {
      for (const [position, call] of value.elements().entries()) {
        addDelta(
          draft.item(name, call.get("index") ?? RawJson.of(position)),
          call.with({ index: undefined }),
        );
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

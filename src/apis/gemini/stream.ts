import type { RawJson } from "../../json/raw-json.js";
import type { Assembler } from "../api.js";
import { Draft } from "../draft.js";
import { errorOf } from "../errors.js";

export class CandidateAssembler implements Assembler {
  progress: Assembler["progress"] = "open";
  readonly #response = new Draft();

  add(chunk: RawJson): void {
    for (const [name, value] of chunk.members()) {
      if (name !== "candidates") this.#response.set(name, value);
      else for (const candidate of value.elements()) this.#addCandidate(candidate);
    }
    if (chunk.get("promptFeedback", "blockReason")) this.progress = "complete";
    if (errorOf(chunk)) this.progress = "ended";
  }

  result(): RawJson {
    const response = this.#response.toRaw();
    return response.with({ candidates: response.get("candidates")?.elements().map(withTextJoined) });
  }

  #addCandidate(piece: RawJson): void {
    const candidate = this.#response.item("candidates", piece.get("index"));
    candidate.setAll(piece.with({ content: undefined }));
    for (const [name, value] of piece.get("content")?.members() ?? []) {
      candidate.child("content")[name === "parts" ? "append" : "set"](name, value);
    }
    if (piece.get("finishReason")) this.progress = "complete";
  }
}

/** Each piece of streamed text arrives as a part of its own. */
function withTextJoined(candidate: RawJson): RawJson {
  const parts: Draft[] = [];
  let lastKind: string | undefined;
  for (const part of candidate.get("content", "parts")?.elements() ?? []) {
    const kind = part.get("text") && (part.get("thought")?.text ?? "false");
    if (kind === undefined || kind !== lastKind) parts.push(new Draft());
    for (const [name, value] of part.members())
      parts.at(-1)?.[name === "text" ? "append" : "set"](name, value);
    lastKind = kind;
  }
  return candidate.with({
    content: candidate.get("content")?.with({ parts: parts.map((part) => part.toRaw()) }),
  });
}

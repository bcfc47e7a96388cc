import { RawJson } from "../json/raw-json.js";

const PIECES_MAX = 1024;

/** An object that a stream sends in pieces. Values that arrive whole keep their text. */
export class Draft {
  readonly #fields = new Map<string, RawJson | DraftText | RawJson[] | Draft | DraftList>();

  /** A null never replaces a value. */
  set(name: string, value: RawJson): void {
    if (value.kind !== "null" || !this.#fields.has(name)) this.#fields.set(name, value);
  }

  setAll(object: RawJson | undefined): void {
    for (const [name, value] of object?.members() ?? []) this.set(name, value);
  }

  /** Joins a string to a string, or a list to a list. */
  append(name: string, piece: RawJson): void {
    const earlier = this.#fields.get(name);
    if (piece.kind === "string") {
      const text = earlier instanceof DraftText ? earlier : new DraftText();
      if (earlier instanceof RawJson && earlier.kind === "string") text.add(earlier.asText());
      text.add(piece.asText());
      this.#fields.set(name, text);
    } else if (piece.kind === "array") {
      const list = Array.isArray(earlier) ? earlier : earlier instanceof RawJson ? earlier.elements() : [];
      for (const element of piece.elements()) list.push(element);
      this.#fields.set(name, list);
    } else {
      this.set(name, piece);
    }
  }

  child(name: string): Draft {
    return this.#part(name, Draft);
  }

  /** The item that a piece's `index` names, in the list called `name`. */
  item(name: string, index: RawJson | undefined): Draft {
    return this.#part(name, DraftList).at(Number(index?.text) || 0);
  }

  toRaw(): RawJson {
    const fields = Array.from(this.#fields, ([name, value]): [string, unknown] => [
      name,
      "toRaw" in value ? value.toRaw() : value,
    ]);
    return RawJson.of(new Map(fields));
  }

  #part<Part extends Draft | DraftList>(name: string, Kind: new () => Part): Part {
    const existing = this.#fields.get(name);
    if (existing instanceof Kind) return existing;
    const part = new Kind();
    this.#fields.set(name, part);
    return part;
  }
}

/** Joined now and then, since each piece keeps the whole chunk that it came in, and slows every collection of garbage. */
class DraftText {
  #joined = "";
  readonly #pieces: string[] = [];

  add(piece: string): void {
    if (this.#pieces.push(piece) === PIECES_MAX) this.#joined += this.#pieces.splice(0).join("");
  }

  toRaw(): RawJson {
    return RawJson.of(this.#joined + this.#pieces.join(""));
  }
}

class DraftList {
  readonly #items = new Map<number, Draft>();

  at(index: number): Draft {
    const item = this.#items.get(index) ?? new Draft();
    this.#items.set(index, item);
    return item;
  }

  toRaw(): RawJson {
    return RawJson.of([...this.#items].sort(([a], [b]) => a - b).map(([, item]) => item.toRaw()));
  }
}

import { JsonBytes } from "./json-bytes.js";
import {
  JSON_DEPTH_MAX,
  JSON_VALUES_MAX,
  JSON_WIDTH_MAX,
  JsonError,
  type JsonLimits,
  JsonScanner,
  type JsonSource,
  type Landmarks,
  UNLIMITED,
} from "./json-scanner.js";
import { JsonText } from "./json-text.js";
import { type Repeat, Repeats } from "./repeats.js";
import { type Rope, ropeOf } from "./utf8.js";

export { JSON_DEPTH_MAX, JsonError } from "./json-scanner.js";

export type JsonKind = "object" | "array" | "string" | "number" | "boolean" | "null";

const KIND_BY_FIRST_CHARACTER: Record<string, JsonKind> = {
  "{": "object",
  "[": "array",
  '"': "string",
  t: "boolean",
  f: "boolean",
  n: "null",
};

const limitsOf = (depthMax: number): JsonLimits => ({
  depthMax,
  widthMax: JSON_WIDTH_MAX,
  valuesMax: JSON_VALUES_MAX,
});

/** Decoding a shorter document, or a shorter value in one, costs less than putting that off. */
const UNDECODED_BYTES_MIN = { document: 4096, value: 256 };

/**
 * A JSON value kept as the text that was received. `JSON.parse` would round 64-bit ids, turn `1.0`
 * into `1`, reorder numeric keys and reject Python's `NaN`.
 */
export class RawJson {
  declare readonly text: string;
  #children: Map<string, RawJson> | RawJson[] | undefined;
  #nonFinite: [start: number, end: number][] | undefined;
  #landmarks: Landmarks | undefined;
  #undecoded: JsonBytes | undefined;

  /** Takes the text on trust, as from the store. Use `parse` for anything else. */
  constructor(text: string) {
    this.text = text;
  }

  /** Throws `JsonError` unless the text is one JSON value. */
  static parse(text: string, depthMax = JSON_DEPTH_MAX): RawJson {
    const raw = new RawJson(text.trim());
    raw.#scan(limitsOf(depthMax));
    return raw;
  }

  /** @internal As `parse`, but a part is decoded only if its `text` is read. Most of a model call never is. */
  static parseBytes(bytes: Buffer, repeats: readonly Repeat[] = []): RawJson {
    if (bytes.length < UNDECODED_BYTES_MIN.document) return RawJson.parse(bytes.toString());
    const source = JsonBytes.trimmed(bytes);
    const raw = RawJson.#over(source);
    // What is inside a repeated item goes uncounted, so those are passed over only where no limit is in reach.
    const mayPass = repeats.length > 0 && source.length < JSON_VALUES_MAX;
    raw.#scan(limitsOf(JSON_DEPTH_MAX), mayPass ? new Repeats(source, repeats) : undefined);
    return raw;
  }

  /** @internal Takes the bytes on trust, and decodes a part only if its `text` is read. */
  static ofBytes(bytes: Buffer): RawJson {
    return RawJson.#over(JsonBytes.of(bytes));
  }

  static #over(part: JsonBytes): RawJson {
    if (part.length < UNDECODED_BYTES_MIN.value) return new RawJson(part.slice(0, part.length));
    const raw: RawJson = new UndecodedJson("");
    raw.#undecoded = part;
    return raw;
  }

  /** @internal For an answer that gathers many values, each of which was within the limits. */
  static parseUnlimited(text: string): RawJson {
    const raw = new RawJson(text.trim());
    raw.#scanned();
    return raw;
  }

  /** The value may hold `RawJson` at any depth. */
  static of(value: unknown): RawJson {
    return value instanceof RawJson ? value : new RawJson(stringify(value));
  }

  /** As `of`, and it need not be scanned again to find its members. */
  static object(members: ReadonlyMap<string, unknown>): RawJson {
    const children = new Map<string, RawJson>();
    for (const [name, value] of members) if (value !== undefined) children.set(name, RawJson.of(value));
    const raw = new RawJson(stringify(children));
    raw.#children = children;
    return raw;
  }

  get kind(): JsonKind {
    return KIND_BY_FIRST_CHARACTER[this.#undecoded?.slice(0, 1) ?? this.text.charAt(0)] ?? "number";
  }

  /** @internal Whether it is an array or an object with nothing in it. A long one is not scanned for this. */
  get isEmpty(): boolean {
    // A long value is rarely space alone, so its start nearly always settles this.
    if (this.#undecoded && /^.\s*[^\s\]}]/.test(this.#undecoded.slice(0, 8))) return false;
    return /^[[{]\s*[\]}]$/.test(this.text);
  }

  /** An object's members in their order; the last of a repeated name wins. Empty for other kinds. */
  members(): ReadonlyMap<string, RawJson> {
    const children = this.#scanned();
    return children instanceof Map ? children : new Map();
  }

  /** Empty unless this is an array. */
  elements(): RawJson[] {
    const children = this.#scanned();
    return children instanceof Map ? [] : [...children];
  }

  /** @internal As `elements`, but a long list is read only as far as it is asked for. */
  *eachElement(): Generator<RawJson> {
    if (!this.#undecoded || this.kind !== "array") return yield* this.elements();
    const landmarks = this.#landmarks ?? { ends: new Map(), offset: 0 };
    const scanner = new JsonScanner(this.#undecoded, UNLIMITED, landmarks);
    for (const [start, end] of scanner.items()) yield this.#child(start, end, landmarks);
  }

  /** The value at a path of names and array indexes, such as `get("choices", 0, "text")`. */
  get(...path: readonly (string | number)[]): RawJson | undefined {
    let found: RawJson | undefined = this;
    for (const step of path) {
      if (found === undefined) break;
      const children: Map<string, RawJson> | RawJson[] = found.#scanned();
      if (children instanceof Map) found = children.get(typeof step === "string" ? step : String(step));
      else found = children[typeof step === "number" ? step : /^\d+$/.test(step) ? Number(step) : -1];
    }
    return found;
  }

  /** A copy of an object with members set in place or appended. `undefined` removes one. */
  with(changes: Record<string, unknown>): RawJson {
    return RawJson.of(this.#membersWith(changes));
  }

  /** @internal Its text in UTF-8. */
  bytes(): Buffer {
    return this.#undecoded?.bytes() ?? Buffer.from(this.text);
  }

  /** @internal As `with`, in UTF-8. The members that stay are not decoded, and long ones are not copied. */
  bytesWith(changes: Record<string, unknown>): Rope {
    const parts: (string | Buffer)[] = [];
    for (const [name, value] of this.#membersWith(changes)) {
      if (value === undefined) continue;
      const member = RawJson.of(value);
      parts.push(`${parts.length > 0 ? "," : ""}${quote(name)}:`, member.#undecoded?.bytes() ?? member.text);
    }
    return ropeOf(["{", ...parts, "}"]);
  }

  /** The ordinary JavaScript value, with its losses. `NaN` and `Infinity` become null. */
  value(): unknown {
    return JSON.parse(this.finite().text);
  }

  /** @internal How many values it holds at any depth, itself included. */
  countValues(): number {
    if (this.kind !== "object" && this.kind !== "array") return 1;
    // A limit that cannot be passed, but that makes the scanner count exactly.
    const source = this.#source;
    const scanner = new JsonScanner(source, { ...UNLIMITED, valuesMax: source.length });
    scanner.document();
    return 1 + scanner.values;
  }

  /** A string's content, or the JSON text of anything else. */
  asText(): string {
    return this.kind === "string" ? unquote(this.text) : this.text;
  }

  /** The same value on one line. A line break cannot stand inside a JSON string. */
  oneLine(): RawJson {
    const { text } = this;
    return text.includes("\n") || text.includes("\r") ? new RawJson(text.replace(/[\r\n]\s*/g, "")) : this;
  }

  /** Standard JSON: `NaN` and `Infinity` become null. */
  finite(): RawJson {
    if (this.#undecoded) return new RawJson(this.text).finite();
    if (this.#nonFinite === undefined && (this.text.includes("NaN") || this.text.includes("Infinity")))
      this.#scan(UNLIMITED);
    if (!this.#nonFinite?.length) return this;
    let text = "";
    let copied = 0;
    for (const [start, end] of this.#nonFinite) {
      text += `${this.text.slice(copied, start)}null`;
      copied = end;
    }
    return new RawJson(text + this.text.slice(copied));
  }

  /** For `JSON.stringify`, which cannot be exact. `stringify` is. */
  toJSON(): unknown {
    return this.value();
  }

  get #source(): JsonSource {
    return this.#undecoded ?? new JsonText(this.text);
  }

  #membersWith(changes: Record<string, unknown>): Map<string, unknown> {
    const members = new Map<string, unknown>(this.members());
    for (const [key, value] of Object.entries(changes)) members.set(key, value);
    return members;
  }

  #scanned(): Map<string, RawJson> | RawJson[] {
    return this.#children ?? this.#scan(UNLIMITED);
  }

  #scan(limits: JsonLimits, repeats?: Repeats): Map<string, RawJson> | RawJson[] {
    const children: Map<string, RawJson> | RawJson[] = this.kind === "object" ? new Map() : [];
    const landmarks = this.#landmarks ?? { ends: new Map(), offset: 0 };
    const scanner = new JsonScanner(this.#source, limits, landmarks, repeats);
    scanner.document((key, start, end) => {
      // A scan that skips parts would miss a `NaN` in them.
      const child = this.#child(start, end, scanner.nonFinite.length === 0 ? landmarks : undefined);
      if (children instanceof Map) children.set(unquote(key), child);
      else children.push(child);
    });
    this.#nonFinite = scanner.nonFinite;
    this.#children = children;
    return children;
  }

  #child(start: number, end: number, landmarks: Landmarks | undefined): RawJson {
    const undecoded = this.#undecoded;
    const child = undecoded
      ? RawJson.#over(undecoded.part(start, end))
      : new RawJson(this.text.slice(start, end));
    const hasSameOffsets = !undecoded || child.#undecoded;
    if (hasSameOffsets && landmarks?.ends.size)
      child.#landmarks = { ends: landmarks.ends, offset: landmarks.offset + start };
    return child;
  }
}

/** Only here is `text` a getter. What users are given has it as a field, so that it can be compared and copied. */
class UndecodedJson extends RawJson {
  #text: string | undefined;

  static {
    Object.defineProperty(UndecodedJson.prototype, "text", {
      get(this: UndecodedJson): string {
        this.#text ??= this.bytes().toString();
        return this.#text;
      },
      set() {},
    });
  }
}

export function parseOrUndefined(json: string | Buffer, repeats?: readonly Repeat[]): RawJson | undefined {
  try {
    return typeof json === "string" ? RawJson.parse(json) : RawJson.parseBytes(json, repeats);
  } catch (error) {
    if (error instanceof JsonError) return undefined;
    throw error;
  }
}

function unquote(quoted: string): string {
  return quoted.includes("\\") ? JSON.parse(quoted) : quoted.slice(1, -1);
}

/** `JSON.stringify` for plain data, which splices in `RawJson` as it stands and writes a `Map` as an object. */
export function stringify(value: unknown): string {
  if (value instanceof RawJson) return value.text;
  if (typeof value === "string") return quote(value);
  if (!needsSplicing(value)) return JSON.stringify(value) ?? "null";
  if (Array.isArray(value)) return `[${value.map(stringify).join(",")}]`;
  let members = "";
  const add = (member: unknown, key: string): void => {
    if (member !== undefined) members += `${members && ","}${quote(key)}:${stringify(member)}`;
  };
  if (value instanceof Map) value.forEach(add);
  else for (const key in value) add(value[key], key);
  return `{${members}}`;
}

function needsSplicing(value: unknown): value is Record<string, unknown> {
  if (typeof value !== "object" || value === null) return false;
  if (value instanceof RawJson || value instanceof Map) return true;
  if (Array.isArray(value)) return value.some(needsSplicing);
  for (const key in value) if (needsSplicing(value[key as keyof object])) return true;
  return false;
}

/** Most are plain names, for which a call to `JSON.stringify` costs more than all the rest. */
const quote = (text: string): string => (/^\w*$/.test(text) ? `"${text}"` : JSON.stringify(text));

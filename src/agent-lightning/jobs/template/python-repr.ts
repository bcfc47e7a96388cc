import { pythonDumps } from "../../../json/python-json.js";
import type { RawJson } from "../../../json/raw-json.js";

const WORDS: Record<string, string> = {
  null: "None",
  true: "True",
  false: "False",
  NaN: "nan",
  Infinity: "inf",
  "-Infinity": "-inf",
};
const SHORT_ESCAPES: Record<string, string> = { "\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t" };

/** What Python's `str()` makes of a JSON value. `shield` may stand in for each string first. */
export const pythonStr = (value: RawJson, shield = (text: string): string => text): string =>
  value.kind === "string" ? shield(value.asText()) : pythonRepr(value, shield);

export function pythonRepr(value: RawJson, shield = (text: string): string => text): string {
  const repr = (inner: RawJson): string => pythonRepr(inner, shield);
  switch (value.kind) {
    case "string":
      return quoted(shield(value.asText()));
    case "array":
      return `[${value.elements().map(repr).join(", ")}]`;
    case "object":
      return `{${Array.from(value.members(), ([key, member]) => `${quoted(shield(key))}: ${repr(member)}`).join(", ")}}`;
    default:
      return WORDS[value.text] ?? pythonDumps(value);
  }
}

function quoted(text: string): string {
  const quote = text.includes("'") && !text.includes('"') ? '"' : "'";
  const escaped = text.replace(/[\\\p{C}]|[^\P{Z} ]/gu, (character) => {
    const code = character.codePointAt(0) ?? 0;
    const [mark, width] = code < 0x100 ? ["x", 2] : code < 0x10000 ? ["u", 4] : ["U", 8];
    return SHORT_ESCAPES[character] ?? `\\${mark}${code.toString(16).padStart(width, "0")}`;
  });
  return quote + escaped.replaceAll(quote, `\\${quote}`) + quote;
}

/** Writes the matching characters of JSON text as escapes. By default that is Python's `ensure_ascii`. */
export const withEscapes = (json: string, characters = /[^ -~]/g): string =>
  json.replace(characters, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);

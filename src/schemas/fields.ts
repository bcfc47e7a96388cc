import * as z from "zod";
import { RawJson } from "../json/raw-json.js";

const TRUE_WORDS = ["1", "t", "true", "y", "yes", "on"];
const FALSE_WORDS = ["0", "f", "false", "n", "no", "off"];

/** Python's clients and settings write `"12"` for 12. */
const fromDigits = (value: unknown): unknown =>
  typeof value === "string" && value.trim() !== "" && !Number.isNaN(Number(value)) ? Number(value) : value;

export const lenient = <Schema extends z.ZodNumber>(schema: Schema) => z.preprocess(fromDigits, schema);

export const lenientInt = lenient(z.int());

export const lenientBoolean = z.preprocess((value) => {
  const word = typeof value === "string" || typeof value === "number" ? String(value).toLowerCase() : "";
  return TRUE_WORDS.includes(word) || (FALSE_WORDS.includes(word) ? false : value);
}, z.boolean());

export const rawValue = z
  .custom<RawJson>((value) => value instanceof RawJson, "A value is required")
  .meta({ description: "Any JSON value. It is returned as it was sent." });

export const rawObject = z
  .custom<RawJson>((value) => value instanceof RawJson && value.kind === "object", "Expected an object")
  .meta({ type: "object", description: "It is returned as it was sent." });

/** A value ready for a schema. The named members stay `RawJson`, unless null and not `input`. */
export function decodeKeeping(raw: RawJson, ...kept: readonly string[]): unknown {
  if (raw.kind !== "object") return raw.value();
  const decoded: Record<string, unknown> = {};
  for (const [name, member] of raw.members()) {
    if (name !== "__proto__") decoded[name] = decodeMember(name, member, kept);
  }
  return decoded;
}

export function decodeMember(name: string, member: RawJson, kept: readonly string[]): unknown {
  return kept.includes(name) && (member.kind !== "null" || name === "input") ? member : member.value();
}

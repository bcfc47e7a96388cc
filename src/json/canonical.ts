import type { RawJson } from "./raw-json.js";

/** The same text for the same value, whatever its spacing, escapes and order of members. Numbers keep their digits. */
export function canonicalText(raw: RawJson): string {
  if (raw.kind === "string") return raw.text.includes("\\") ? JSON.stringify(raw.asText()) : raw.text;
  if (raw.kind === "array") return `[${raw.elements().map(canonicalText)}]`;
  if (raw.kind === "number") return raw.text.replace(/\.0+$/, "");
  if (raw.kind !== "object") return raw.text;
  return `{${Array.from(raw.members(), ([name, member]) => `${JSON.stringify(name)}:${canonicalText(member)}`).sort()}}`;
}

import { hash } from "node:crypto";
import { parseOrUndefined } from "../json/raw-json.js";
import type { Message } from "../schemas/steps.js";

/** An agent sends each answer back in its own way: spaced otherwise, with new ids, or without its reasoning. */
export function meaningOf({ role, text, refusal, tool_calls, images = [] }: Message): string {
  const said =
    role === "assistant"
      ? (text || refusal || "").replace(/^.*?<\/think>/s, "").replace(/\s+/g, "")
      : text.trim();
  const calls = tool_calls.map((call) => [call.name, canonical(call.arguments)]);
  return hash("sha1", JSON.stringify([role, said, calls, images]), "base64");
}

function canonical(text: string): unknown {
  const sorted = (value: unknown): unknown => {
    if (typeof value !== "object" || value === null) return value;
    if (Array.isArray(value)) return value.map(sorted);
    return Object.entries(value)
      .sort(([a], [b]) => (a < b ? -1 : 1))
      .map(([name, member]) => [name, sorted(member)]);
  };
  return sorted(parseOrUndefined(text.trim() || "{}")?.value() ?? text);
}

import type { RawJson } from "../json/raw-json.js";
import type { Usage } from "../scoring/usage.js";

/** 0 unless there is a count at that path. */
export function tokensAt(usage: RawJson | undefined, ...path: string[]): number {
  const count = usage?.get(...path)?.text;
  return count !== undefined && /^\d{1,9}$/.test(count) ? Number(count) : 0;
}

/** Undefined if the server reported none, or filled its report with zeros. */
export const unlessZero = (usage: Usage): Usage | undefined =>
  usage.prompt_tokens + usage.completion_tokens > 0 ? usage : undefined;

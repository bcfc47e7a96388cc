import type { RawJson } from "../json/raw-json.js";
import type { Usage } from "../scoring/usage.js";

/** The sum of the counts with these names. A name may be a path, such as `details.cached_tokens`. */
export function tokensIn(usage: RawJson | undefined, ...names: string[]): number {
  const counts = names.map((name) => usage?.get(...name.split("."))?.text ?? "");
  return counts.reduce((sum, count) => sum + (/^\d{1,9}$/.test(count) ? Number(count) : 0), 0);
}

/** Undefined if the server reported none, or filled its report with zeros. */
export const unlessZero = (usage: Usage): Usage | undefined =>
  usage.prompt_tokens + usage.completion_tokens > 0 ? usage : undefined;

import type { RawJson } from "../json/raw-json.js";
import { isPresent, textOf } from "../json/values.js";

/** A failure that Reins must put into words for the agent. */
export interface Failure {
  status: number;
  message: string;
  /** An agent compacts its history when it meets its own API's words for a full context. */
  isOverflow?: boolean;
}

/** What an API calls a status. One that it has no name for takes that of 400 or of 500. */
export const nameOfStatus = (names: Record<number, string>, status: number): string | undefined =>
  names[status] ?? names[status < 500 ? 400 : 500];

/** The error that an answer holds, whatever its status was. */
export function errorOf(response: RawJson | undefined): RawJson | undefined {
  // Gemini's compatible endpoint wraps it in a list, and older vLLM and SGLang send it bare.
  const body = response?.kind === "array" ? response.get(0) : response;
  if (body?.get("object")?.text === '"error"') return body;
  return [body?.get("error"), body?.get("choices", 0, "error")].find(
    (error) => isPresent(error) && !['""', "{}", "false"].includes(error.text),
  );
}

/** The server's own words for a failure. */
export function errorText(response: RawJson): string {
  const error = errorOf(response) ?? response;
  return textOf([error.get("message"), error.get("detail"), error].find(isPresent));
}

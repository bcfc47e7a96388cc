import { hash } from "node:crypto";
import type { RawJson } from "../json/raw-json.js";
import { textOf } from "../trajectory/answer.js";
import { requestMessages, toolsOf } from "../trajectory/messages.js";

/** Enough to tell two openings of one length apart, without another copy of a huge one. */
const OPENING_LENGTH_MAX = 1024 * 1024;

const markOf = (...texts: string[]): string => hash("sha1", texts.join("\0"), "base64").slice(0, 12);

/** The mark that a later request shares by naming this stored response. */
export const markOfResponse = (id: string): string => markOf("response", id);

/**
 * What ties a request to the others of its conversation: how it opens; its instructions and tools, which outlast
 * a compaction; and the history that the server keeps for it.
 */
export function marksOf(request: RawJson): string[] {
  const instructions: string[] = [];
  let opening = "";
  for (const { role, text } of requestMessages(request)) {
    if (role !== "system" && role !== "developer") {
      opening = `${text.length} ${text.slice(0, OPENING_LENGTH_MAX)}`;
      break;
    }
    instructions.push(text);
  }
  const tools = instructions.length > 0 ? toolsOf(request).map(({ name }) => name) : [];
  const told = instructions.join("\0");
  const stored = textOf(request.get("previous_response_id") ?? request.get("conversation"));
  return [
    markOf(told, opening),
    ...(tools.length > 0 ? [markOf(told, "", tools.join())] : []),
    ...(stored ? [markOfResponse(stored)] : []),
  ];
}

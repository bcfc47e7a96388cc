import { hash } from "node:crypto";
import type { RawJson } from "../json/raw-json.js";
import { textOf } from "../trajectory/answer.js";
import { requestMessages, toolsOf } from "../trajectory/messages.js";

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
      opening = text;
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

import type { RawJson } from "../json/raw-json.js";
import type { CallLabels } from "../rollout/event.js";
import type { CallRules } from "../rollout/model.js";
import { requestMessages } from "../trajectory/messages.js";

/** `request` is as the agent wrote it. */
export function labelsOf(request: RawJson, { sideCalls = [] }: CallRules): CallLabels {
  for (const { role, text } of sideCalls.length > 0 ? requestMessages(request) : []) {
    if (sideCalls.some((opening) => text.startsWith(opening))) return { isSide: true };
    if (role !== "system" && role !== "developer") break;
  }
  return {};
}

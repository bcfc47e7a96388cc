import type { RawJson } from "../json/raw-json.js";
import type { CallRules } from "../schemas/model.js";
import type { Message } from "../schemas/steps.js";
import type { CallLabels } from "../scoring/calls.js";
import { isInstruction, openingOf } from "../trajectory/messages.js";

/** `request` is as the agent wrote it. Nothing after its first answer is read, since the model could have written that. */
export function labelsOf(request: RawJson, { sideCalls = [] }: CallRules): CallLabels {
  if (sideCalls.length === 0) return {};
  // Instructions come in parts, each on a line of its own. A task that only quotes a side call's prompt is none.
  const isSide = (message: Message): boolean =>
    sideCalls.some(
      (start) =>
        message.text.startsWith(start) || (isInstruction(message) && message.text.includes(`\n${start}`)),
    );
  return openingOf(request).some(isSide) ? { isSide: true } : {};
}

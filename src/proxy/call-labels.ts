import { isInstruction, type Opening } from "../apis/neutral.js";
import type { CallRules } from "../schemas/model.js";
import type { Message } from "../schemas/steps.js";
import type { CallLabels } from "../scoring/calls.js";

/** Nothing after a request's opening is read, since the model could have written that. */
export function labelsOf(opening: Opening, { sideCalls = [] }: CallRules): CallLabels {
  if (sideCalls.length === 0) return {};
  // Instructions come in parts, each on a line of its own. A task that only quotes a side call's prompt is none.
  const isSide = (message: Message): boolean =>
    sideCalls.some(
      (start) =>
        message.text.startsWith(start) || (isInstruction(message) && message.text.includes(`\n${start}`)),
    );
  return opening.messages.some(isSide) ? { isSide: true } : {};
}

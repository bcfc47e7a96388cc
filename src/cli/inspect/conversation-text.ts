import type { CallStep, Message } from "../../schemas/steps.js";
import { branchInWords, errorInWords, figuresInWords } from "../../trajectory/step-wording.js";
import { counted } from "../../wording/figures.js";
import { printable, printableLine } from "../printable.js";
import { painted } from "../table.js";

const LABEL_WIDTH = 13;
const TEXT_LENGTH_MAX = 2000;

/** Unless `isFull`, a long text loses its middle, and says so. */
export function callText(call: CallStep, isFull: boolean): string {
  const row = (label: string, text: string | undefined): string => {
    if (!text) return "";
    const lines = printable(isFull ? text : shortened(text))
      .trimEnd()
      .replaceAll("\n", `\n${" ".repeat(LABEL_WIDTH)}`);
    return `${painted("dim", printableLine(label, LABEL_WIDTH - 1).padEnd(LABEL_WIDTH))}${lines}\n`;
  };
  const rows = ({ role, text, reasoning, refusal, tool_calls, tool_call }: Message, label = role): string =>
    [
      row("reasoning", reasoning),
      row("result of", tool_call),
      row(tool_call ? "" : label, text || (refusal || tool_calls.length > 0 ? "" : "(empty)")),
      row("refusal", refusal),
      ...tool_calls.map(({ name, arguments: given }) => row("tool call", `${name} ${given}`)),
    ].join("");
  const note = (text: string | undefined): string =>
    text ? `${painted("dim", `-- ${printableLine(text)}`)}\n` : "";
  return [
    note(branchInWords(call)),
    ...[...call.messages, ...call.answer].map((message) => rows(message)),
    ...call.other_choices.flatMap((choice, at) => choice.map((message) => rows(message, `choice ${at + 2}`))),
    call.error === null ? "" : row("error", errorInWords(call)),
    note(figuresInWords(call)),
  ].join("");
}

function shortened(text: string): string {
  const left = text.length - TEXT_LENGTH_MAX;
  if (left < TEXT_LENGTH_MAX / 10) return text;
  const half = TEXT_LENGTH_MAX / 2;
  return `${text.slice(0, half)}\n[${counted(left, "character")} left out; --full prints them]\n${text.slice(-half)}`;
}

import { parseOrUndefined, type RawJson } from "../json/raw-json.js";
import { isPresent, textOf } from "../json/values.js";
import type { CallStep, Message } from "../schemas/steps.js";
import { blankStep } from "./conversation.js";

const textOfBlock = (block: RawJson | undefined): string =>
  block?.get("text")?.asText() ??
  (block?.get("content") ? textOfBlock(block.get("content")) : `[${textOf(block?.get("type"))}]`);

const textOfBlocks = (blocks: RawJson | undefined): string =>
  (blocks?.elements() ?? []).map(textOfBlock).join("\n");

/** What an ACP agent said and did, from the lines of its transcript, for one whose model Reins never saw. */
export function stepsOfTranscript(lines: Iterable<string>): CallStep[] {
  const steps: CallStep[] = [];
  const calls = new Map<string, { call: Message["tool_calls"][number]; output: string }>();
  let [timestamp, promptId] = [0, ""];

  /** Once the agent has answered, what it is told next begins another step. */
  const stepFor = (side: "messages" | "answer"): CallStep => {
    const last = steps.at(-1);
    if (last && (side === "answer" || last.answer.length === 0)) return Object.assign(last, { timestamp });
    const step = blankStep(steps.length + 1, timestamp);
    steps.push(step);
    return step;
  };
  const answer = (): Message => {
    const step = stepFor("answer");
    step.answer[0] ??= { role: "assistant", text: "", tool_calls: [] };
    return step.answer[0];
  };

  function addToolUpdate(update: RawJson): void {
    const id = textOf(update.get("toolCallId"));
    const known = calls.get(id) ?? { call: { id, name: "", arguments: "" }, output: "" };
    if (!calls.has(id)) answer().tool_calls.push(known.call);
    calls.set(id, known);
    known.call.name = textOf(update.get("title")) || known.call.name;
    known.call.arguments = textOf(update.get("rawInput")) || known.call.arguments;
    known.output = textOfBlocks(update.get("content")) || textOf(update.get("rawOutput")) || known.output;
    const status = textOf(update.get("status"));
    if (status !== "completed" && status !== "failed") return;
    stepFor("messages").messages.push({
      role: "tool",
      text: known.output || `[${status}]`,
      tool_calls: [],
      tool_call_id: id,
    });
  }

  for (const line of lines) {
    const entry = parseOrUndefined(line);
    const message = entry?.get("message");
    if (!message) continue;
    timestamp = Number(entry?.get("at")?.text) || timestamp;
    const update = message.get("params", "update");
    const kind = textOf(update?.get("sessionUpdate"));
    if (message.get("method")?.text === '"session/prompt"') {
      promptId = textOf(message.get("id"));
      stepFor("messages").messages.push({
        role: "user",
        text: textOfBlocks(message.get("params", "prompt")),
        tool_calls: [],
      });
    } else if (kind === "agent_message_chunk") {
      answer().text += textOfBlock(update?.get("content"));
    } else if (kind === "agent_thought_chunk") {
      answer().reasoning = (answer().reasoning ?? "") + textOfBlock(update?.get("content"));
    } else if (update && (kind === "tool_call" || kind === "tool_call_update")) {
      addToolUpdate(update);
    } else if (
      promptId &&
      entry?.get("from")?.text === '"agent"' &&
      textOf(message.get("id")) === promptId &&
      !message.get("method")
    ) {
      const error = message.get("error");
      stepFor("answer").finish_reason = textOf(message.get("result", "stopReason")) || null;
      stepFor("answer").error = isPresent(error) ? textOf(error.get("message") ?? error) : null;
    }
  }
  return steps;
}

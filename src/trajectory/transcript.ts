// What an ACP agent said and did, from the lines of its transcript, for one whose model Reins never saw.
import { parseOrUndefined, RawJson } from "../json/raw-json.js";
import { isPresent, textOf } from "../json/values.js";
import type { CallStep, Message, ToolCall } from "../schemas/steps.js";
import { blankStep } from "./conversation.js";
import { callInWords } from "./step-wording.js";

const PLAN_MARKS: Record<string, string> = { completed: "[x]", in_progress: "[>]" };

interface ToolUse {
  call: ToolCall;
  content?: RawJson;
  rawOutput: string;
  /** What some agents stream beside the protocol's own fields. */
  streamed: string;
  isDenied?: boolean;
  /** Once it has ended. */
  result?: Message;
}

export function stepsOfTranscript(lines: Iterable<string>): CallStep[] {
  const transcript = new Transcript();
  for (const line of lines) {
    const entry = parseOrUndefined(line);
    const message = entry?.get("message");
    if (message)
      transcript.add(message, entry?.get("from")?.text === '"agent"', Number(entry?.get("at")?.text));
  }
  return transcript.finish();
}

class Transcript {
  readonly #steps: CallStep[] = [];
  readonly #uses = new Map<string, ToolUse>();
  readonly #terminals = new Map<string, string>();
  /** What to do with the answer to each open request, by its sender and id. */
  readonly #awaited = new Map<string, (answer: RawJson) => void>();
  #timestamp = 0;

  add(message: RawJson, isAgents: boolean, timestamp: number): void {
    this.#timestamp = timestamp || this.#timestamp;
    const [id, method] = [textOf(message.get("id")), textOf(message.get("method"))];
    const params = message.get("params");
    const then = (take: (answer: RawJson) => void): unknown => this.#awaited.set(`${isAgents} ${id}`, take);
    if (!method) {
      this.#awaited.get(`${!isAgents} ${id}`)?.(message);
      this.#awaited.delete(`${!isAgents} ${id}`);
    } else if (method === "session/prompt") {
      this.#stepFor("messages").messages.push({
        role: "user",
        text: this.#textOf(params?.get("prompt")),
        tool_calls: [],
      });
      then((answer) => this.#endTurn(answer));
    } else if (method === "session/request_permission") {
      const use = this.#useOf(params?.get("toolCall"));
      then((answer) => {
        const chosen = answer.get("result", "outcome", "optionId")?.text;
        const option = params
          ?.get("options")
          ?.elements()
          .find((each) => each.get("optionId")?.text === chosen);
        use.isDenied = !textOf(option?.get("kind")).startsWith("allow");
        if (use.isDenied) this.#end(use, "");
      });
    } else if (method === "terminal/output") {
      const terminal = textOf(params?.get("terminalId"));
      then((answer) => this.#terminals.set(terminal, textOf(answer.get("result", "output"))));
    } else if (params?.get("update")) {
      this.#update(params.get("update") as RawJson);
    }
  }

  finish(): CallStep[] {
    this.#endUses();
    return this.#steps;
  }

  #update(update: RawJson): void {
    const kind = textOf(update.get("sessionUpdate"));
    if (kind === "agent_message_chunk") {
      this.#answer(({ tool_calls }) => tool_calls.length === 0).text += this.#blockText(
        update.get("content"),
      );
    } else if (kind === "agent_thought_chunk") {
      const answer = this.#answer(({ text, tool_calls }) => !text && tool_calls.length === 0);
      answer.reasoning = (answer.reasoning ?? "") + this.#blockText(update.get("content"));
    } else if (kind === "plan") {
      const lines = (update.get("entries")?.elements() ?? []).map(
        (entry) => `${PLAN_MARKS[textOf(entry.get("status"))] ?? "[ ]"} ${textOf(entry.get("content"))}`,
      );
      this.#stepFor("answer").answer.push({ role: "plan", text: lines.join("\n"), tool_calls: [] });
    } else if (kind === "tool_call" || kind === "tool_call_update") {
      const [use, status] = [this.#useOf(update, kind === "tool_call"), textOf(update.get("status"))];
      if (status === "completed" || status === "failed") this.#end(use, status);
    }
  }

  /** An agent may give an id again once its earlier call has ended. */
  #useOf(update: RawJson | undefined, isStart = false): ToolUse {
    const id = textOf(update?.get("toolCallId"));
    let use = this.#uses.get(id);
    if (!use || (isStart && use.result && !use.isDenied)) {
      use = { call: { id, name: "", arguments: "" }, rawOutput: "", streamed: "" };
      this.#uses.set(id, use);
      this.#answer(() => true).tool_calls.push(use.call);
    }
    use.call.name = textOf(update?.get("title")) || use.call.name;
    use.call.arguments = textOf(update?.get("rawInput")) || use.call.arguments;
    const content = update?.get("content");
    // An edit's diff often comes first, and a bare "done" then takes its place.
    const diffs = use.content?.elements().filter(isDiff) ?? [];
    if (content?.get(0))
      use.content = content.elements().some(isDiff) ? content : RawJson.of([...diffs, ...content.elements()]);
    use.rawOutput = textOf(update?.get("rawOutput")) || use.rawOutput;
    for (const name of ["terminal_output", "terminal_output_delta"])
      use.streamed += textOf(update?.get("_meta", name, "data"));
    return use;
  }

  #end(use: ToolUse, status: string): void {
    if (!use.result) {
      use.result = { role: "tool", text: "", tool_calls: [], tool_call_id: use.call.id };
      this.#stepFor("messages").messages.push(use.result);
    }
    const output = this.#textOf(use.content) || use.streamed || use.rawOutput;
    const mark = use.isDenied ? "permission denied" : status;
    use.result.text = mark === "completed" && output ? output : `[${mark}]${output && `\n${output}`}`;
    use.result.tool_call = callInWords(use.call);
  }

  #endUses(): void {
    for (const use of this.#uses.values()) if (!use.result) this.#end(use, "did not finish");
  }

  #endTurn(answer: RawJson): void {
    this.#endUses();
    const error = answer.get("error");
    const words = [error?.get("message") ?? error, error?.get("data")].filter(isPresent).map(textOf);
    Object.assign(this.#stepFor("answer"), {
      finish_reason: textOf(answer.get("result", "stopReason")) || null,
      error: isPresent(error) ? words.join(": ") : null,
    });
  }

  /** Once the agent has answered, what it is told next begins another step. */
  #stepFor(side: "messages" | "answer"): CallStep {
    const last = this.#steps.at(-1);
    if (last && (side === "answer" || last.answer.length === 0))
      return Object.assign(last, { timestamp: this.#timestamp });
    const step = blankStep(this.#steps.length + 1, this.#timestamp);
    this.#steps.push(step);
    return step;
  }

  /** A message shows its reasoning, its text and its calls in that order, so anything out of order begins another. */
  #answer(hasRoom: (last: Message) => boolean): Message {
    const { answer } = this.#stepFor("answer");
    const last = answer.at(-1);
    if (last?.role === "assistant" && hasRoom(last)) return last;
    const fresh: Message = { role: "assistant", text: "", tool_calls: [] };
    answer.push(fresh);
    return fresh;
  }

  #textOf(blocks: RawJson | undefined): string {
    return (blocks?.elements() ?? [])
      .map((block) => this.#blockText(block))
      .filter(Boolean)
      .join("\n");
  }

  #blockText(block: RawJson | undefined): string {
    const type = textOf(block?.get("type"));
    if (block && isDiff(block)) return diffText(block);
    if (type === "terminal") return this.#terminals.get(textOf(block?.get("terminalId"))) ?? "";
    const inner = block?.get("content") ?? block?.get("resource");
    return block?.get("text")?.asText() ?? (inner ? this.#blockText(inner) : `[${type}]`);
  }
}

const isDiff = (block: RawJson): boolean => block.get("type")?.text === '"diff"';

/** An agent may send the whole file twice, so the lines that both sides begin and end with are left out. */
function diffText(diff: RawJson): string {
  const [before = [], after = []] = ["oldText", "newText"].map(
    (side) => textOf(diff.get(side)).match(/.*\n|.+/g) ?? [],
  );
  while (before.length > 0 && before.at(-1) === after.at(-1))
    for (const lines of [before, after]) lines.pop();
  const differsAt = before.findIndex((line, at) => line !== after[at]);
  const marked = (mark: string, lines: string[]): string[] =>
    lines.slice(differsAt < 0 ? before.length : differsAt).map((line) => mark + line.replace(/\n$/, ""));
  return [textOf(diff.get("path")), ...marked("-", before), ...marked("+", after)].join("\n");
}

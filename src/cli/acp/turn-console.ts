import { once } from "node:events";
import { createInterface } from "node:readline/promises";
import { text as readText } from "node:stream/consumers";
import type { RequestPermissionRequest } from "@agentclientprotocol/sdk";
import type { PermissionMode } from "../../schemas/session.js";
import { AnswerText } from "../../sessions/answer-text.js";
import type { PermissionPolicy, SessionUpdate } from "../../sessions/index.js";
import { printable, printableLine } from "../printable.js";

/** `-` stands for standard input. */
export const promptText = (argument: string): Promise<string> | string =>
  argument === "-" ? readText(process.stdin) : argument;

/** Shows a turn: the agent's answer on stdout, and what it does and asks on stderr. */
export class TurnConsole {
  readonly #answer = new AnswerText();
  readonly #readerGone = new AbortController();
  #lastQuestion: Promise<unknown> = Promise.resolve();

  constructor() {
    process.stdout.on("error", () => this.#readerGone.abort());
  }

  /** Aborts when stdout has been closed, as by `head`. */
  get readerGone(): AbortSignal {
    return this.#readerGone.signal;
  }

  /** Resolves when there is room for more. */
  async show(update: SessionUpdate): Promise<void> {
    const text = this.#answer.of(update);
    const hasRoom = !text || process.stdout.write(process.stdout.isTTY ? printable(text) : text);
    if (update.sessionUpdate === "tool_call")
      process.stderr.write(`> ${printableLine(update.title ?? "a tool")}\n`);
    if (!hasRoom) await once(process.stdout, "drain", { signal: this.readerGone }).catch(() => {});
  }

  /** Returns the exit status. */
  conclude(stopReason: string): number {
    this.endAnswer();
    if (stopReason === "end_turn") return 0;
    if (!this.readerGone.aborted) this.remark(`the turn ended with ${stopReason}.`);
    return 1;
  }

  remark(text: string): void {
    this.endAnswer();
    process.stderr.write(`reins: ${printable(text)}\n`);
  }

  endAnswer(): void {
    process.stdout.write(this.#answer.endLine());
  }

  /** Questions are put one at a time. With no terminal to ask on, the answer is no. */
  async decide(
    mode: PermissionMode,
    { toolCall }: RequestPermissionRequest,
    withdrawn: AbortSignal,
  ): Promise<PermissionPolicy> {
    if (mode === "allow") return mode;
    const input = toolCall.rawInput == null ? "" : ` ${JSON.stringify(toolCall.rawInput)}`;
    const action = printableLine(`${toolCall.title ?? "a tool call"}${input}`, 2000);
    if (mode === "deny" || !process.stdin.isTTY) {
      this.remark(`denied ${action} (--permissions allow grants such requests)`);
      return "deny";
    }
    const decision = this.#lastQuestion.then(() => this.#ask(action, withdrawn));
    this.#lastQuestion = decision;
    return decision;
  }

  async #ask(action: string, signal: AbortSignal): Promise<PermissionPolicy> {
    this.endAnswer();
    // Not as a terminal, so that Ctrl-C stays a signal.
    const lines = createInterface({ input: process.stdin, output: process.stderr, terminal: false });
    const replied = lines.question(`Allow ${action}? [y/N] `, { signal }).catch(() => "");
    const reply = await Promise.race([replied, once(lines, "close").then(() => "")]);
    lines.close();
    return /^y(es)?$/i.test(reply.trim()) ? "allow" : "deny";
  }
}

import type { SessionUpdate } from "@agentclientprotocol/sdk";

/** Turns a turn's updates into the text of its answer. What is said after a tool call begins a new line. */
export class AnswerText {
  #isLineOpen = false;

  /** The text to add, which is often none. */
  of(update: SessionUpdate): string {
    if (update.sessionUpdate === "tool_call") return this.endLine();
    if (update.sessionUpdate !== "agent_message_chunk" || update.content.type !== "text") return "";
    const { text } = update.content;
    if (text) this.#isLineOpen = !text.endsWith("\n");
    return text;
  }

  endLine(): string {
    const ending = this.#isLineOpen ? "\n" : "";
    this.#isLineOpen = false;
    return ending;
  }
}

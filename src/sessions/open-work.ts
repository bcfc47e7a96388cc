import type { SessionUpdate } from "@agentclientprotocol/sdk";

const TOOL_CALLS_MAX = 10_000;
const ID_LENGTH_MAX = 200;

/** What an agent has said that it began and has not said that it finished. */
export class OpenWork {
  hasPlanTask = false;
  readonly #toolCalls = new Set<string>();

  get hasToolCall(): boolean {
    return this.#toolCalls.size > 0;
  }

  note(update: SessionUpdate): void {
    if (update.sessionUpdate === "plan") {
      this.hasPlanTask = update.entries.some(
        ({ status }) => status === "pending" || status === "in_progress",
      );
    }
    if (update.sessionUpdate !== "tool_call" && update.sessionUpdate !== "tool_call_update") return;
    const id = update.toolCallId.slice(-ID_LENGTH_MAX);
    const status = update.status ?? (update.sessionUpdate === "tool_call" ? "pending" : undefined);
    if (status === "completed" || status === "failed") this.#toolCalls.delete(id);
    else if (status !== undefined && this.#toolCalls.size < TOOL_CALLS_MAX) this.#toolCalls.add(id);
  }

  /** By the protocol, a cancelled turn's unfinished tool calls are cancelled with it. */
  noteCancelledTurn(): void {
    this.#toolCalls.clear();
  }
}

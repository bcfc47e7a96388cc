import type { ServerResponse } from "node:http";
import type { EventSourceMessage } from "eventsource-parser";
import type { Api } from "../apis/api.js";
import type { Failure } from "../apis/errors.js";
import { isLeftUnread } from "../http/receipt.js";

const GATHERED_LENGTH_MAX = 64 * 1024;

export const HELD_HEADER = "x-reins-held-ms";

/** The agent's side of a call. Writes never wait: a stalled agent must not hold up the model or a drain. */
export class Reply {
  /** Gathered while the agent is behind. Millions of small writes would take many seconds to fail, one by one. */
  #unsent = "";

  constructor(
    private readonly outgoing: ServerResponse,
    private readonly api: Api,
  ) {}

  /** The headers are already sent, so the status cannot change. */
  get hasBegun(): boolean {
    return this.outgoing.headersSent;
  }

  /** For the controller that forwards the call, which cannot see how long Reins has held it. */
  noteHeld(ms: number): void {
    if (!this.hasBegun) this.outgoing.setHeader(HELD_HEADER, Math.round(ms));
  }

  /** Call this before the answer is ended. */
  isLeftUnread(isStream: boolean): Promise<boolean> {
    return isLeftUnread(this.outgoing, isStream);
  }

  whole(status: number, headers: Record<string, string>, body: Buffer | string): void {
    this.outgoing.writeHead(status, { "content-length": Buffer.byteLength(body), ...headers }).end(body);
  }

  json(status: number, text: string, headers: Record<string, string> = {}): void {
    this.whole(status, { ...headers, "content-type": "application/json" }, text);
  }

  /** In the shape of the agent's API. `detail` is what Agent Lightning's clients read. */
  fail(failure: Failure, headers?: Record<string, string>): void {
    if (!this.hasBegun) {
      this.json(
        failure.status,
        JSON.stringify({ ...this.api.errorBody(failure), detail: failure.message }),
        headers,
      );
      return;
    }
    const error = this.api.errorInStream(failure);
    if (typeof error === "string") this.outgoing.end(this.#take() + error);
    else this.end(error);
  }

  event({ event, data }: EventSourceMessage): void {
    this.#write(textOf({ event, data }));
  }

  /** Keeps the agent's client, and anything between, from giving up on a silent stream. */
  keepAlive(): void {
    this.#write(this.api.keepAlive ?? ":\n\n");
  }

  end(...last: EventSourceMessage[]): void {
    this.#write(last.map(textOf).join(""));
    this.outgoing.end(this.#take());
  }

  /** Breaks the connection, so that a stream that was cut short cannot pass for a whole one. */
  breakOff(): void {
    this.outgoing.destroy();
  }

  #write(text: string): void {
    if (!this.hasBegun) {
      this.outgoing.writeHead(200, { "content-type": "text/event-stream", "cache-control": "no-cache" });
      this.outgoing.on("drain", () => this.#unsent && this.outgoing.write(this.#take()));
    }
    this.#unsent += text;
    if (!this.outgoing.writableNeedDrain || this.#unsent.length >= GATHERED_LENGTH_MAX)
      this.outgoing.write(this.#take());
  }

  #take(): string {
    const text = this.#unsent;
    this.#unsent = "";
    return text;
  }
}

const textOf = ({ event, data }: EventSourceMessage): string =>
  `${event ? `event: ${event}\n` : ""}data: ${data.replaceAll("\n", "\ndata: ")}\n\n`;

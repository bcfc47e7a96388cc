import type { ServerResponse } from "node:http";
import type { EventSourceMessage } from "eventsource-parser";
import { isLeftUnread } from "../http/receipt.js";
import type { Dialect } from "./dialects/dialect.js";
import { errorBody, errorEvent, type Failure } from "./dialects/errors.js";

export const HELD_HEADER = "x-reins-held-ms";

/** The agent's side of a call. Writes never wait: a stalled agent must not hold up the model or a drain. */
export class Reply {
  constructor(
    private readonly outgoing: ServerResponse,
    private readonly dialect: Dialect,
  ) {}

  /** A stream has begun, so the status is spent. */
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
    const body = errorBody(this.dialect.vendor, failure);
    // Google's clients look for an error between events, and pass over one inside.
    if (this.hasBegun && this.dialect.vendor === "gemini") this.outgoing.end(JSON.stringify(body));
    else if (this.hasBegun) this.end(errorEvent(this.dialect, failure));
    else this.json(failure.status, JSON.stringify({ ...body, detail: failure.message }), headers);
  }

  event({ event, data }: EventSourceMessage): void {
    this.#write(textOf({ event, data }));
  }

  /** Keeps the agent's client, and anything between, from giving up on a silent stream. */
  keepAlive(): void {
    // Older clients of Gemini's take a comment for a broken event.
    this.#write(this.dialect.vendor === "gemini" ? "\n" : ":\n\n");
  }

  end(...last: EventSourceMessage[]): void {
    this.#write(last.map(textOf).join(""));
    this.outgoing.end();
  }

  /** Breaks the connection, so that a stream that was cut short cannot pass for a whole one. */
  breakOff(): void {
    this.outgoing.destroy();
  }

  #write(text: string): void {
    if (!this.hasBegun) {
      this.outgoing.writeHead(200, { "content-type": "text/event-stream", "cache-control": "no-cache" });
    }
    this.outgoing.write(text);
  }
}

const textOf = ({ event, data }: EventSourceMessage): string =>
  `${event ? `event: ${event}\n` : ""}data: ${data.replaceAll("\n", "\ndata: ")}\n\n`;

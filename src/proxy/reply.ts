import type { ServerResponse } from "node:http";
import type { EventSourceMessage } from "eventsource-parser";
import type { RawJson } from "../json/raw-json.js";

/** The agent's side of a call. Writes never wait: a stalled agent must not hold up the model or a drain. */
export class Reply {
  constructor(private readonly outgoing: ServerResponse) {}

  /** Once a stream has begun, the status is spent, and a failure can only be an event in it. */
  whole(status: number, headers: Record<string, string>, body: Buffer | string): void {
    if (this.outgoing.headersSent) {
      this.event({
        event: "error",
        data: JSON.stringify({ error: { message: String(body), code: status } }),
      });
      this.outgoing.end();
    } else {
      this.outgoing.writeHead(status, { "content-length": Buffer.byteLength(body), ...headers }).end(body);
    }
  }

  json(status: number, value: unknown, headers: Record<string, string> = {}): void {
    this.whole(status, { "content-type": "application/json", ...headers }, JSON.stringify(value));
  }

  /** A whole answer in the form of a stream of completion chunks. */
  chunks(chunks: readonly RawJson[]): void {
    for (const chunk of chunks) this.event({ data: chunk.finite().oneLine().text });
    this.event({ data: "[DONE]" });
    this.end();
  }

  event({ event, data }: EventSourceMessage): void {
    this.#write(`${event ? `event: ${event}\n` : ""}data: ${data.replaceAll("\n", "\ndata: ")}\n\n`);
  }

  /** Keeps the agent's client, and anything between, from giving up on a silent stream. */
  keepAlive(): void {
    this.#write(":\n\n");
  }

  end(): void {
    this.outgoing.end();
  }

  /** Breaks the connection, so that a stream that was cut short cannot pass for a whole one. */
  breakOff(): void {
    this.outgoing.destroy();
  }

  #write(text: string): void {
    if (!this.outgoing.headersSent) {
      this.outgoing.writeHead(200, { "content-type": "text/event-stream", "cache-control": "no-cache" });
    }
    this.outgoing.write(text);
  }
}

import type { Readable, Writable } from "node:stream";
import { ReadableStream, WritableStream } from "node:stream/web";
import type { AnyMessage, SessionNotification, Stream } from "@agentclientprotocol/sdk";
import { linesOf } from "../json/lines.js";
import { JsonError, RawJson } from "../json/raw-json.js";
import { ProtocolViolation, quoted } from "./errors.js";
import { envelopeSchema, isUpdateNotification } from "./messages.js";
import type { AgentOptions } from "./options.js";

const MESSAGE_BYTES_MAX = 32 * 1024 * 1024;
const UNREAD_BYTES_MAX = 4 * MESSAGE_BYTES_MAX;
const JUNK_IN_A_ROW_MAX = 1000;
const OPEN_REQUESTS_MAX = 1000;
/** What a shell or a wrapper sends to a terminal with no line break after it: a title, a colour, a bell. */
const TERMINAL_NOISE =
  // biome-ignore lint/suspicious/noControlCharactersInRegex: they are what it is for
  /^(?:\x1b[\]P_^][^\x07\x1b]*(?:\x07|\x1b\\)|\x1b\[[0-?]*[ -/]*[@-~]|\x1b[ -/]*[0-Z\\`-~]|[\0-\x1a\s]){0,1000}/;

export interface WireListener extends Pick<AgentOptions, "onWire"> {
  /** Nothing more is read until a returned promise settles. `size` is the length of the message's text. */
  onUpdate(notification: SessionNotification, size: number): Promise<void> | undefined;
}

/**
 * The stream between an agent and the SDK. The SDK's own reads without bound, answers junk, and logs to the
 * console. This one applies backpressure, and fails with a `ProtocolViolation` instead.
 */
export class Wire {
  /** The last line that was not a message: a banner or a log line, which is put up with. */
  lastJunk: string | undefined;
  #junkInARow = 0;
  #openRequests = 0;
  readonly #awaited = new Set<unknown>();

  constructor(
    private readonly stdin: Writable,
    private readonly stdout: Readable,
    private readonly listener: WireListener,
  ) {}

  stream(): Stream {
    const writable = new WritableStream<AnyMessage>({ write: (message) => this.#send(message) });
    return { readable: ReadableStream.from(this.#receive()), writable } as Stream;
  }

  #send(message: AnyMessage): void {
    if (!("method" in message)) this.#openRequests--;
    else if ("id" in message) this.#awaited.add(message.id);
    if (!this.stdin.writable) return;
    if (this.stdin.writableLength > UNREAD_BYTES_MAX) throw new ProtocolViolation("does not read its input");
    const line = JSON.stringify(message);
    this.listener.onWire?.("client", line);
    this.stdin.write(`${line}\n`);
  }

  async *#receive(): AsyncGenerator<AnyMessage> {
    const tooLong = (): Error =>
      new ProtocolViolation(`sent a message of more than ${MESSAGE_BYTES_MAX} bytes`);
    for await (const lines of linesOf(this.stdout, { bytesMax: MESSAGE_BYTES_MAX, error: tooLong })) {
      for (const line of lines.map((text) => text.trim()).filter(Boolean)) {
        this.listener.onWire?.("agent", line);
        const message = this.#parse(line.replace(TERMINAL_NOISE, ""));
        if (message === undefined) continue;
        if ("id" in message || message.method !== "session/update") {
          yield this.#counted(message);
        } else if (isUpdateNotification(message.params)) {
          await this.listener.onUpdate(message.params as SessionNotification, line.length);
        } else {
          throw malformed(line);
        }
      }
    }
  }

  /** A line that sets out to be a message and is not may have been an answer, which would never come again. */
  #parse(line: string): AnyMessage | undefined {
    const message = line.startsWith("{") ? parseMessage(line) : undefined;
    if (message?.jsonrpc === "2.0" && envelopeSchema.safeParse(message).success) {
      // An error with no id says that the agent could not make sense of something, and settles nothing.
      if (message.id === null) return this.#skipJunk(line);
      this.#junkInARow = 0;
      return message as AnyMessage;
    }
    if (line.includes('"jsonrpc"')) throw malformed(line);
    return this.#skipJunk(line);
  }

  #skipJunk(line: string): undefined {
    this.lastJunk = quoted(line);
    if (++this.#junkInARow <= JUNK_IN_A_ROW_MAX) return;
    throw new ProtocolViolation(
      `printed over ${JUNK_IN_A_ROW_MAX} lines that are not ACP, such as ${this.lastJunk}`,
    );
  }

  #counted(message: AnyMessage): AnyMessage {
    if (!("method" in message)) {
      if (this.#awaited.delete(message.id)) return message;
      throw new ProtocolViolation(`answered a request that was not made (id ${quoted(String(message.id))})`);
    }
    if ("id" in message && ++this.#openRequests > OPEN_REQUESTS_MAX) {
      throw new ProtocolViolation(`has more than ${OPEN_REQUESTS_MAX} requests open at once`);
    }
    return message;
  }
}

const malformed = (line: string): Error => new ProtocolViolation(`sent a malformed message: ${quoted(line)}`);

function parseMessage(line: string): { jsonrpc?: unknown; id?: unknown } | undefined {
  try {
    return RawJson.parse(line).value() as object;
  } catch (error) {
    if (error instanceof JsonError) return undefined;
    throw error;
  }
}

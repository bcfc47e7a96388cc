// The owner's end of the stream to a sandbox's first process. docs/keeper-protocol.md describes it.
import type { Readable, Writable } from "node:stream";
import { pause } from "../../scope/deadline.js";
import { deferred } from "../../scope/deferred.js";

export const FRAME = {
  open: 0,
  data: 1,
  credit: 2,
  end: 3,
  close: 4,
  reset: 5,
  ack: 6,
  quit: 7,
  packet: 8,
  connected: 9,
} as const;
export const PAYLOAD_BYTES_MAX = 65_535;
/** How long each end waits for the other, where a connection can drop. */
export const PATIENCE_MS = 60_000;

const PROTOCOL = Buffer.from("reins/1\n");
const GREETING_BYTES = PROTOCOL.length + 8;
const HEADER_BYTES = 8;
const ACK_EVERY_BYTES = 32_768;
/** More than the windows of all the channels that there can be. */
const UNCONFIRMED_BYTES_MAX = 2 ** 30;
const ATTACH_EVERY_MS = 250;
const HEARTBEATS_IN_PATIENCE = 8;
/** After so many heartbeats with no answer, a connection is taken for dead. */
const UNANSWERED_MAX = 2;
/** An ack with this for its channel is answered. */
const HEARTBEAT = 1;
const NOTHING: Buffer = Buffer.alloc(0);

/** The first process's stdin and stdout. */
export interface Connection {
  stdin: Writable;
  stdout: Readable;
}

export interface Reconnection {
  /** Runs `reins-sandbox attach` in the sandbox. Undefined means that the sandbox is gone. */
  attach(): Promise<Connection | undefined>;
  patienceMs: number;
}

export interface FrameListener {
  /** Returns false for nonsense, which ends the stream. */
  onFrame(kind: number, channel: number, payload: Buffer): boolean;
  onEnd(): void;
}

function countOf(bytes: number): Buffer {
  const count = Buffer.alloc(8);
  count.writeBigUInt64LE(BigInt(bytes));
  return count;
}

/** Delivers each frame once and in order, over however many connections that takes. */
export class Frames {
  readonly #greeted = deferred<string | undefined>();
  /** Resolves once the first process is ready, or with the reason why it never will be. */
  readonly greeted = this.#greeted.promise;
  #connection: Connection | undefined;
  #phase: "greeting" | "flowing" | "over" = "greeting";
  #partial = NOTHING;
  /** The headers and payloads of frames that may have to be sent again. */
  readonly #unconfirmed: Buffer[] = [];
  readonly #bytes = { received: 0, reported: 0, sent: 0, confirmed: 0 };
  readonly #heartbeat: NodeJS.Timeout | undefined;
  #giveUp: NodeJS.Timeout | undefined;
  #unanswered = 0;
  #hasFlowed = false;
  /** Since when the owner has been cut off, and for how long it was before. */
  readonly #away: { since?: number; earlierMs: number } = { earlierMs: 0 };

  constructor(
    connection: Connection,
    private readonly listener: FrameListener,
    private readonly reconnection?: Reconnection,
  ) {
    this.#use(connection);
    const everyMs = (reconnection?.patienceMs ?? 0) / HEARTBEATS_IN_PATIENCE;
    if (reconnection) this.#heartbeat = setInterval(() => this.#beat(everyMs), everyMs).unref();
  }

  /** For how long, in all, its connection has been down. */
  get droppedMs(): number {
    const { since, earlierMs } = this.#away;
    return earlierMs + (since === undefined ? 0 : performance.now() - since);
  }

  /** A connection can die unnoticed, so each end takes silence for a drop. */
  #beat(everyMs: number): void {
    if (this.#phase === "flowing") this.#report(HEARTBEAT);
    // A sandbox that is slow to start has a deadline of its own.
    if (!this.#hasFlowed || this.#unanswered++ < UNANSWERED_MAX) return;
    this.#away.since ??= performance.now() - UNANSWERED_MAX * everyMs;
    this.#connection?.stdout.destroy();
  }

  get isOver(): boolean {
    return this.#phase === "over";
  }

  /** The payload is not copied, so it must not be changed afterwards. */
  send(kind: number, channel: number, payload = NOTHING): void {
    if (this.isOver) return;
    const header = Buffer.allocUnsafe(HEADER_BYTES);
    header.writeUInt32LE(channel);
    header.writeUInt16LE(kind, 4);
    header.writeUInt16LE(payload.length, 6);
    const pieces = payload.length > 0 ? [header, payload] : [header];
    this.#unconfirmed.push(...pieces);
    this.#bytes.sent += HEADER_BYTES + payload.length;
    if (this.#bytes.sent - this.#bytes.confirmed > UNCONFIRMED_BYTES_MAX) this.#end("it reads nothing");
    else if (this.#phase === "flowing") for (const piece of pieces) this.#write(piece);
  }

  /** Ends the sandbox. */
  close(): void {
    this.send(FRAME.quit, 0);
    this.#end("it was stopped");
  }

  /** Frames of one turn go out together. */
  #write(bytes: Buffer): void {
    const stdin = this.#connection?.stdin;
    if (stdin?.writableCorked === 0) {
      stdin.cork();
      process.nextTick(() => stdin.uncork());
    }
    stdin?.write(bytes);
  }

  #use(connection: Connection): void {
    this.#connection = connection;
    this.#unanswered = 0;
    const isCurrent = (): boolean => this.#connection === connection;
    connection.stdin.on("error", () => {});
    connection.stdout
      .on("data", (chunk: Buffer) => isCurrent() && this.#receive(chunk))
      .on("error", () => {})
      .on("close", () => isCurrent() && void this.#attachAgain());
    connection.stdin.write(Buffer.concat([PROTOCOL, countOf(this.#bytes.received)]));
  }

  async #attachAgain(): Promise<void> {
    const { reconnection } = this;
    if (!reconnection) return this.#end("");
    this.#away.since ??= performance.now();
    this.#connection?.stdin.destroy();
    this.#connection = undefined;
    this.#phase = "greeting";
    this.#partial = NOTHING;
    if (this.#giveUp) await pause(ATTACH_EVERY_MS);
    if (this.isOver) return;
    this.#giveUp ??= setTimeout(() => this.#end("its connection was lost"), reconnection.patienceMs);
    const connection = await reconnection.attach().catch(() => "failed" as const);
    if (connection === "failed") return this.isOver ? undefined : this.#attachAgain();
    if (!connection) return this.#end("");
    if (!this.isOver) return this.#use(connection);
    connection.stdin.on("error", () => {}).end();
    connection.stdout.resume();
  }

  #receive(chunk: Buffer): void {
    this.#unanswered = 0;
    let rest = this.#partial.length > 0 ? Buffer.concat([this.#partial, chunk]) : chunk;
    if (this.#phase === "greeting" && rest.length >= GREETING_BYTES) {
      const isGreeting = PROTOCOL.equals(rest.subarray(0, PROTOCOL.length));
      // Docker prints there why it could not attach, which may work the next time.
      if (!isGreeting && this.#hasFlowed) return void this.#connection?.stdout.destroy();
      if (!isGreeting || !this.#confirm(rest, PROTOCOL.length))
        return void this.#end(`it said ${JSON.stringify(rest.toString("utf8", 0, 60))} for a greeting`);
      rest = rest.subarray(GREETING_BYTES);
      this.#phase = "flowing";
      this.#hasFlowed = true;
      clearTimeout(this.#giveUp);
      this.#giveUp = undefined;
      Object.assign(this.#away, { earlierMs: this.droppedMs, since: undefined });
      for (const piece of this.#unconfirmed) this.#write(piece);
      this.#greeted.resolve(undefined);
    }
    while (this.#phase === "flowing" && rest.length >= HEADER_BYTES) {
      const [kind, size] = [rest.readUInt16LE(4), HEADER_BYTES + rest.readUInt16LE(6)];
      if (rest.length < size) break;
      // A copy, so that a few bytes that nobody reads do not keep the whole chunk in memory.
      const payload = Buffer.from(rest.subarray(HEADER_BYTES, size));
      this.#bytes.received += size;
      const makesSense =
        kind === FRAME.ack
          ? payload.length === 8 && this.#confirm(payload, 0)
          : this.listener.onFrame(kind, rest.readUInt32LE(), payload);
      if (!makesSense) return void this.#end("it sent nonsense");
      rest = rest.subarray(size);
    }
    this.#partial = rest;
    if (this.#bytes.received - this.#bytes.reported >= ACK_EVERY_BYTES) this.#report();
  }

  #report(channel = 0): void {
    this.#bytes.reported = this.#bytes.received;
    this.send(FRAME.ack, channel, countOf(this.#bytes.received));
  }

  #confirm(bytes: Buffer, offset: number): boolean {
    const count = Number(bytes.readBigUInt64LE(offset));
    let pieces = 0;
    for (const piece of this.#unconfirmed) {
      if (this.#bytes.confirmed >= count) break;
      this.#bytes.confirmed += piece.length;
      pieces++;
    }
    this.#unconfirmed.splice(0, pieces);
    return count <= this.#bytes.sent;
  }

  #end(reason: string): void {
    if (this.isOver) return;
    this.#phase = "over";
    clearInterval(this.#heartbeat);
    clearTimeout(this.#giveUp);
    this.#connection?.stdin.end();
    this.#connection = undefined;
    this.#unconfirmed.length = 0;
    this.#greeted.resolve(reason);
    this.listener.onEnd();
  }
}

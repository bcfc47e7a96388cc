import { Duplex, type DuplexOptions } from "node:stream";
import { type Connection, FRAME, Frames, PAYLOAD_BYTES_MAX, type Reconnection } from "./frames.js";

// native/sandbox has the same five figures.
const WINDOW_BYTES = 262_144;
const PEER_WINDOW_BYTES = 1_048_576;
const OVERDRAFT_BYTES = 1_048_576;
const CLIENTS_MAX = 256;
const FIRST_CLIENT_ID = 0x80000000;

/**
 * One of the conversations that share a sandbox's stream. If nobody reads it, only its own writer waits.
 * It emits `gone` with whether the far end left something unread, which may be after it has closed.
 */
export class StreamChannel extends Duplex {
  #creditMax = WINDOW_BYTES;
  #credit = WINDOW_BYTES;
  /** Bytes that came in, for which the far end has no new credit yet. */
  #owed = 0;
  #waiting: { bytes: Buffer; done: () => void } | undefined;
  #far: "open" | "ended" | "gone" = "open";

  constructor(
    private readonly send: (kind: number, payload?: Buffer) => void,
    options: DuplexOptions & { readable?: boolean; writable?: boolean },
  ) {
    super(options);
    this.on("error", () => {});
  }

  /** Returns false for nonsense. */
  handle(kind: number, payload: Buffer): boolean {
    switch (kind) {
      case FRAME.data:
        this.#owed += payload.length;
        if (this.#far !== "open" || this.#owed > WINDOW_BYTES + OVERDRAFT_BYTES) return false;
        if (!this.destroyed && this.push(payload)) this._read();
        return true;
      case FRAME.credit:
        this.#credit += payload.length === 4 ? payload.readUInt32LE() : Infinity;
        if (this.#credit > this.#creditMax) return false;
        this.#flush();
        return true;
      case FRAME.connected:
        this.#credit += PEER_WINDOW_BYTES - this.#creditMax;
        this.#creditMax = PEER_WINDOW_BYTES;
        this.emit("connect");
        return true;
      case FRAME.end:
        this.#far = "ended";
        this.push(null);
        return true;
      case FRAME.close:
      case FRAME.reset:
        this.#far = "gone";
        this.emit("gone", kind === FRAME.reset);
        if (kind === FRAME.reset) this.destroy(Object.assign(new Error("reset"), { code: "ECONNRESET" }));
        else this.push(null);
        this.#flush();
        return true;
      default:
        return false;
    }
  }

  override _read(): void {
    if (this.#owed < WINDOW_BYTES / 4 || this.#far !== "open") return;
    const bytes = Buffer.allocUnsafe(4);
    bytes.writeUInt32LE(this.#owed);
    this.#owed = 0;
    this.send(FRAME.credit, bytes);
  }

  override _write(bytes: Buffer, _: string, done: () => void): void {
    this.#waiting = { bytes, done };
    this.#flush();
  }

  override _final(done: () => void): void {
    if (this.#far !== "gone") this.send(FRAME.end);
    done();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    if (this.#far !== "gone") this.send(error ? FRAME.reset : FRAME.close);
    done(error);
  }

  #flush(): void {
    const waiting = this.#waiting;
    if (!waiting) return;
    while (this.#far !== "gone" && !this.destroyed && waiting.bytes.length > 0) {
      const size = Math.min(waiting.bytes.length, this.#credit, PAYLOAD_BYTES_MAX);
      if (size === 0) return;
      this.#credit -= size;
      this.send(FRAME.data, waiting.bytes.subarray(0, size));
      waiting.bytes = waiting.bytes.subarray(size);
    }
    this.#waiting = undefined;
    waiting.done();
  }
}

export interface StreamListener {
  /** A connection to one of the ports that the first process keeps on the sandbox's loopback. */
  onClient(client: StreamChannel, port: number): void;
  /** An IP packet that begins a TCP connection, or asks for a name. */
  onPacket(packet: Buffer): void;
}

/** All that an owner can ask of a sandbox's first process. */
export class SandboxStream {
  readonly #frames: Frames;
  /** Until the last frame of each. */
  readonly #channels = new Map<number, StreamChannel>();
  #nextId = 0;
  #clientCount = 0;

  constructor(
    connection: Connection,
    private readonly listener: StreamListener,
    reconnection?: Reconnection,
  ) {
    const onEnd = (): void => {
      for (const id of this.#channels.keys()) this.#handle(FRAME.close, id);
    };
    this.#frames = new Frames(
      connection,
      { onFrame: (...frame) => this.#handle(...frame), onEnd },
      reconnection,
    );
  }

  /** Resolves once the first process is ready, or with the reason why it never will be. */
  get greeted(): Promise<string | undefined> {
    return this.#frames.greeted;
  }

  get isOver(): boolean {
    return this.#frames.isOver;
  }

  get droppedMs(): number {
    return this.#frames.droppedMs;
  }

  /** One of the services in native/sandbox/inside.c. */
  open(service: string, operand = "", options: DuplexOptions = {}): StreamChannel {
    if (this.#frames.isOver) throw new Error("the sandbox is closed");
    const id = this.#nextId;
    this.#nextId += 4;
    const channel = this.#add(id, options);
    this.#frames.send(FRAME.open, id, Buffer.from(`${service}\0${operand}\0`));
    return channel;
  }

  /** A keeper for one tree, and a channel for each of its root's streams that is piped. */
  openKeeper(piped: readonly boolean[]): { control: StreamChannel; pipes: (StreamChannel | undefined)[] } {
    const id = this.#nextId;
    const digits = piped.map((isPiped, stream) => (isPiped ? stream : "")).join("");
    const control = this.open("keeper", digits, { allowHalfOpen: false });
    const pipeOf = (stream: number): StreamChannel =>
      this.#add(id + 1 + stream, { readable: stream > 0, writable: stream === 0 });
    return { control, pipes: piped.map((isPiped, stream) => (isPiped ? pipeOf(stream) : undefined)) };
  }

  /** Hands an IP packet to the sandbox's eth0. */
  deliver(packet: Buffer): void {
    this.#frames.send(FRAME.packet, 0, packet);
  }

  /** Ends the sandbox. */
  close(): void {
    this.#frames.close();
  }

  #add(id: number, options: ConstructorParameters<typeof StreamChannel>[1]): StreamChannel {
    const channel = new StreamChannel((kind, payload) => this.#frames.send(kind, id, payload), options);
    this.#channels.set(id, channel);
    return channel;
  }

  #handle(kind: number, id: number, payload: Buffer = Buffer.alloc(0)): boolean {
    const channel = this.#channels.get(id);
    if (kind === FRAME.packet) {
      this.listener.onPacket(payload);
      return true;
    }
    if (kind === FRAME.open) {
      if (channel || payload.length !== 2 || id < FIRST_CLIENT_ID || ++this.#clientCount > CLIENTS_MAX)
        return false;
      this.listener.onClient(this.#add(id, {}), payload.readUInt16LE());
      return true;
    }
    if (channel && (kind === FRAME.close || kind === FRAME.reset)) {
      this.#channels.delete(id);
      if (id >= FIRST_CLIENT_ID) this.#clientCount--;
    }
    return channel?.handle(kind, payload) ?? false;
  }
}

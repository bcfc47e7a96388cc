import { closeSync, openSync, writeFileSync } from "node:fs";
import type { Readable } from "node:stream";

const TAIL_BYTES = 4096;

/** A log file that keeps the start of its text up to a cap, and then the end. Memory holds only the end. */
export class CappedLog {
  readonly path: string;
  readonly #bytesMax: number;
  readonly #sources: Readable[] = [];
  #file: number | undefined;
  #received = 0;
  #tail: Buffer = Buffer.alloc(0);
  #failure: Error | undefined;

  constructor(path: string, bytesMax: number) {
    this.path = path;
    this.#bytesMax = bytesMax;
    this.#file = openSync(path, "w", 0o600);
  }

  /** The last 4 KiB, starting at a whole character. */
  get tail(): string {
    const isCut = this.#received > this.#tail.length;
    const start = isCut ? this.#tail.findIndex((byte) => (byte & 0xc0) !== 0x80) : 0;
    return this.#tail.toString("utf8", Math.max(start, 0));
  }

  get bytes(): number {
    return Math.min(this.#received, this.#bytesMax + TAIL_BYTES);
  }

  get isTruncated(): boolean {
    return this.#received > this.#bytesMax + TAIL_BYTES;
  }

  /** Why the file is incomplete, such as a full disk. Sources are still read, so that nothing blocks. */
  get failure(): Error | undefined {
    return this.#failure;
  }

  /** Reads a tree's output to its end. */
  take(source: Readable | null): void {
    if (!source) return;
    this.#sources.push(source);
    source.on("data", (chunk: Buffer) => this.write(chunk));
  }

  write(chunk: Buffer): void {
    this.#append(chunk.subarray(0, Math.max(0, this.#bytesMax - this.#received)));
    this.#received += chunk.length;
    this.#tail = Buffer.concat([this.#tail, chunk.subarray(-TAIL_BYTES)]).subarray(-TAIL_BYTES);
  }

  /** Call it once the trees are done, when the rest of their output is in memory. It may be called again. */
  close(): void {
    // Each read also emits what it returns.
    for (const source of this.#sources.splice(0)) while (source.read() !== null);
    if (this.#file === undefined) return;
    const excess = this.#received - this.#bytesMax;
    if (this.isTruncated) this.#append(Buffer.from(`\n[reins: ${excess - TAIL_BYTES} bytes left out]\n`));
    if (excess > 0) this.#append(this.#tail.subarray(-excess));
    closeSync(this.#file);
    this.#file = undefined;
  }

  #append(bytes: Buffer): void {
    if (bytes.length === 0 || this.#file === undefined || this.#failure) return;
    try {
      writeFileSync(this.#file, bytes);
    } catch (error) {
      this.#failure = error as Error;
    }
  }
}

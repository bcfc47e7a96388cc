import { closeSync, copyFileSync, openSync, writeFileSync } from "node:fs";
import type { Readable } from "node:stream";
import { TAIL_BYTES } from "../schemas/logs.js";

/** An agent that prints more than this for its check has only itself to blame for what is lost. */
const WHOLE_BYTES_MAX = 1024 ** 3;

const NOTHING = Buffer.alloc(0);

export interface LogOptions {
  /** How many of that many bytes the cap on all logs allows. */
  take?(bytes: number): number;
  /** Where to keep all of the text, once the log itself cannot. */
  wholePath?(): string;
}

/**
 * A log file that keeps the start of its text up to a cap, and then the end. Memory holds only the end.
 * Most logs stay empty, so the file is made only for its first text, or for someone who asks where it is.
 */
export class CappedLog {
  readonly #sources: Readable[] = [];
  #path: string | undefined;
  #file: number | undefined;
  #isClosed = false;
  #wholePath: string | undefined;
  #wholeFile: number | undefined;
  #received = 0;
  #kept = 0;
  #tail: Buffer = NOTHING;
  #failure: Error | undefined;

  constructor(
    private readonly preparePath: () => string,
    private readonly bytesMax: number,
    private readonly options: LogOptions = {},
  ) {}

  get hasFile(): boolean {
    return this.#path !== undefined;
  }

  /** Makes the file if need be, and throws if it cannot. */
  get path(): string {
    if (this.#path !== undefined) return this.#path;
    const path = this.preparePath();
    const file = openSync(path, "w", 0o600);
    if (this.#isClosed) closeSync(file);
    else this.#file = file;
    this.#path = path;
    return path;
  }

  /** The last 4 KiB, starting at a whole character. */
  get tail(): string {
    const isCut = this.#received > this.#tail.length;
    const start = isCut ? this.#tail.findIndex((byte) => (byte & 0xc0) !== 0x80) : 0;
    return this.#tail.toString("utf8", Math.max(start, 0));
  }

  /** Of its start. */
  get takenBytes(): number {
    return this.#kept;
  }

  get bytes(): number {
    return Math.min(this.#received, this.#kept + TAIL_BYTES);
  }

  get isTruncated(): boolean {
    return this.#received > this.#kept + TAIL_BYTES;
  }

  /** The file that has all of the text so far, as nearly as any does. */
  get wholePath(): string {
    return this.#wholePath ?? this.path;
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
    if (this.#isClosed || chunk.length === 0) return;
    this.#attempt(() => this.path);
    const wanted = this.#received > this.#kept ? 0 : Math.min(chunk.length, this.bytesMax - this.#kept);
    const granted = wanted > 0 ? (this.options.take?.(wanted) ?? wanted) : 0;
    this.#append(this.#file, chunk.subarray(0, granted));
    if (granted < chunk.length && this.#received < WHOLE_BYTES_MAX) this.#overflow(chunk.subarray(granted));
    this.#kept += granted;
    this.#received += chunk.length;
    this.#tail = Buffer.concat([this.#tail, chunk.subarray(-TAIL_BYTES)]).subarray(-TAIL_BYTES);
  }

  /** Call it once the trees are done, when the rest of their output is in memory. It may be called again. */
  close(): void {
    // Each read also emits what it returns.
    for (const source of this.#sources.splice(0)) while (source.read() !== null);
    this.#isClosed = true;
    const file = this.#file;
    if (file === undefined) return;
    this.#file = undefined;
    const excess = this.#received - this.#kept;
    if (this.isTruncated)
      this.#append(file, Buffer.from(`\n[reins: ${excess - TAIL_BYTES} bytes left out]\n`));
    if (excess > 0) this.#append(file, this.#tail.subarray(-excess));
    closeSync(file);
    if (this.#wholeFile !== undefined) closeSync(this.#wholeFile);
  }

  #overflow(bytes: Buffer): void {
    const { wholePath } = this.options;
    if (wholePath === undefined) return;
    this.#attempt(() => {
      this.#wholePath ??= wholePath();
      if (this.#wholeFile === undefined) copyFileSync(this.path, this.#wholePath);
      this.#wholeFile ??= openSync(this.#wholePath, "a");
      this.#append(this.#wholeFile, bytes);
    });
  }

  #append(file: number | undefined, bytes: Buffer): void {
    if (file !== undefined && bytes.length > 0) this.#attempt(() => writeFileSync(file, bytes));
  }

  #attempt(step: () => unknown): void {
    if (this.#failure) return;
    try {
      step();
    } catch (error) {
      this.#failure = error as Error;
    }
  }
}

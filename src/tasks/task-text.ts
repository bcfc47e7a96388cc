import { createReadStream } from "node:fs";
import { pipeline, Readable } from "node:stream";
import { createGunzip } from "node:zlib";

/** A fault in a task file. The message continues a sentence that begins with the file's name. */
export class TaskFileError extends Error {}

/** One task as it was written, and where. */
export interface TaskText {
  json: string;
  line: number;
}

/** As JSON. A splitter gives up at this many characters, which are never more than the bytes. */
export const TASK_BYTES_MAX = 32 * 1024 * 1024;

export const taskTooLong = (line: number): TaskFileError =>
  new TaskFileError(`line ${line} starts a task of more than 32 MiB, the most that one may have`);

/** The text of a file, or of standard input for `-`, unzipped if need be and without its BOM. */
export async function* readText(path: string): AsyncGenerator<string> {
  const [head, chunks] = await peek<Buffer>(path === "-" ? process.stdin : createReadStream(path), 2);
  const isGzip = Buffer.concat(head).subarray(0, 2).equals(Buffer.of(0x1f, 0x8b));
  const decoder = new TextDecoder("utf-8", { fatal: true });
  let line = 1;
  const decode = (bytes?: Buffer): string => {
    try {
      const text = decoder.decode(bytes, { stream: bytes !== undefined });
      line += countLineBreaks(text);
      return text;
    } catch {
      const sound = /^\ufffd{0,3}[^\ufffd]*/.exec(bytes?.toString() ?? "")?.[0] ?? "";
      const at = line === 1 && sound.startsWith("\ufffd") ? 1 : line + countLineBreaks(sound);
      throw new TaskFileError(`line ${at} is not UTF-8 text. Save the file as UTF-8`);
    }
  };
  // The pipeline's error arrives through the stream that is read.
  for await (const bytes of isGzip ? pipeline(Readable.from(chunks), createGunzip(), () => {}) : chunks) {
    yield decode(bytes);
  }
  yield decode();
}

/** Returns the first chunks, up to a total length, and then all of the chunks, those included. */
export async function peek<Chunk extends { length: number }>(
  source: AsyncIterable<Chunk>,
  length: number,
): Promise<[head: Chunk[], all: AsyncIterable<Chunk>]> {
  const iterator = source[Symbol.asyncIterator]();
  const head: Chunk[] = [];
  for (let seen = 0; seen < length; ) {
    const next = await iterator.next();
    if (next.done) break;
    head.push(next.value);
    seen += next.value.length;
  }
  async function* all(): AsyncGenerator<Chunk> {
    try {
      yield* head;
      yield* { [Symbol.asyncIterator]: () => iterator };
    } finally {
      await iterator.return?.();
    }
  }
  return [head, all()];
}

export function countLineBreaks(text: string): number {
  let count = 0;
  for (let at = text.indexOf("\n"); at >= 0; at = text.indexOf("\n", at + 1)) count++;
  return count;
}

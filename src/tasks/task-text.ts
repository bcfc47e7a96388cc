import { createReadStream } from "node:fs";
import { pipeline, Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import { JsonError, RawJson } from "../json/raw-json.js";

/** A fault in a task file. The message continues a sentence that begins with the file's name. */
export class TaskFileError extends Error {}

/** One task as it was written, and where: on a line, or else by its number among the tasks. */
export interface TaskText {
  json: string;
  line?: number;
}

/** A file of tasks, as the reader of its format is given it. */
export interface TaskFile {
  /** `-` is standard input. */
  path: string;
  /** What the user said that it is. */
  format?: string;
  /** The key, or the path of keys, that holds the list of tasks in a JSON or YAML object. */
  tasksAt?: string;
  /** The names of the columns of a table that has no header. */
  columns?: readonly string[];
  onNotice?(message: string): void;
  /** The start of the text, or all of it. */
  head: string;
  isWhole: boolean;
  chunks: AsyncIterable<string>;
}

/** Of a task as JSON. A splitter gives up at this many characters, which are never more than the bytes. */
export const TASK_BYTES_MAX = 32 * 1024 * 1024;

export const taskTooLong = (place: string): TaskFileError =>
  new TaskFileError(`${place} starts a task of more than 32 MiB, the most that one may have`);

/** The bytes of a file, or of standard input for `-`, unzipped if need be. */
export async function readBytes(path: string): Promise<AsyncIterable<Buffer>> {
  const [head, chunks] = await peek<Buffer>(path === "-" ? process.stdin : createReadStream(path), 2);
  const isGzip = Buffer.concat(head).subarray(0, 2).equals(Buffer.of(0x1f, 0x8b));
  // The pipeline's error arrives through the stream that is read.
  return isGzip ? pipeline(Readable.from(chunks), createGunzip(), () => {}) : chunks;
}

export async function* decode(chunks: AsyncIterable<Buffer>): AsyncGenerator<string> {
  const decoder = new TextDecoder("utf-8", { fatal: true });
  for await (const bytes of chunks) yield decoder.decode(bytes, { stream: true });
  yield decoder.decode();
}

/** For a format that can only be read whole. */
export async function wholeText(chunks: AsyncIterable<string>, mebibytesMax: number): Promise<string> {
  let text = "";
  for await (const chunk of chunks) {
    text += chunk;
    if (text.length > mebibytesMax * 2 ** 20)
      throw new TaskFileError(`is one document of more than ${mebibytesMax} MiB. Save it as JSON Lines`);
  }
  return text;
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

export function parseTask({ json, line }: TaskText, depthMax?: number): RawJson {
  try {
    return RawJson.parse(json, depthMax);
  } catch (error) {
    if (!(error instanceof JsonError)) throw error;
    if (line === undefined) throw new TaskFileError(`has a task that is ${error.message}`);
    const at = line + json.trim().slice(0, error.offset).split("\n").length - 1;
    const hint = /^\s*\{\s*([\r\n]|$)/.test(json)
      ? ". Put each task on a line of its own, or all in one array"
      : "";
    throw new TaskFileError(`line ${at} is ${error.message}${hint}`);
  }
}

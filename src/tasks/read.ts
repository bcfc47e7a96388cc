import { extname } from "node:path";
import { JsonError, RawJson } from "../json/raw-json.js";
import { BadInputError } from "../rollout/bad-input.js";
import { splitJsonArray } from "./json-array.js";
import { splitJsonLines } from "./json-lines.js";
import { separatorIn, splitTable } from "./table.js";
import {
  countLineBreaks,
  peek,
  readText,
  TASK_BYTES_MAX,
  TaskFileError,
  type TaskText,
  taskTooLong,
} from "./task-text.js";

export const TASK_FORMATS = ["jsonl", "json", "csv", "tsv"] as const;
export type TaskFormat = (typeof TASK_FORMATS)[number];

const TASK_DEPTH_MAX = 100;
const HEAD_LENGTH = 64 * 1024;

export interface TaskSource {
  /** `-` is standard input. */
  path: string;
  /** Otherwise taken from the name and the first line. */
  format?: TaskFormat;
  /** Returns what is wrong with a task, as the rest of a sentence that begins with its place. */
  objection?(task: RawJson): string | undefined;
}

/** Yields each task as one line of JSON, holding one at a time. Any fault is a `BadInputError`. */
export async function* readTasks({ path, format, objection }: TaskSource): AsyncGenerator<RawJson> {
  try {
    let isEmpty = true;
    for await (const { json, line } of await split(path, format)) {
      const task = parseTask(json, line);
      const problem = objection?.(task);
      if (problem !== undefined) throw new TaskFileError(`line ${line} ${problem}`);
      isEmpty = false;
      yield task;
    }
    if (isEmpty) throw new TaskFileError("holds no tasks");
  } catch (error) {
    const name = path === "-" ? "standard input" : path;
    throw new BadInputError(`${name} ${explain(error)}. Nothing was run.`, { cause: error });
  }
}

async function split(path: string, format: TaskFormat | undefined): Promise<AsyncIterable<TaskText>> {
  const [first, chunks] = await peek(readText(path), HEAD_LENGTH);
  const head = first.join("");
  if (head.includes("\0"))
    throw new TaskFileError("holds a NUL character, so it is not UTF-8 text. Save it as UTF-8");
  switch (format ?? formatOf(path, head)) {
    case "jsonl":
      return splitJsonLines(chunks);
    case "json":
      return splitJsonArray(chunks);
    case "csv":
      return splitTable(chunks, head, ",");
    case "tsv":
      return splitTable(chunks, head, "\t");
  }
}

function formatOf(path: string, head: string): TaskFormat {
  const extension = extname(path.toLowerCase().replace(/\.gz$/, "")).slice(1);
  if (extension === "csv" || extension === "tsv") return extension;
  const text = head.trimStart();
  const [firstLine = "", ...otherLines] = text.split(/[\r\n]+/, 2);
  const isOneOfSeveralLines = isJson(firstLine) && otherLines.some((line) => line.trim() !== "");
  if (text.startsWith("[")) return isOneOfSeveralLines ? "jsonl" : "json";
  if (extension.includes("json") || text.startsWith("{") || isJson(firstLine)) return "jsonl";
  return separatorIn(head) === undefined ? "jsonl" : "csv";
}

function isJson(text: string): boolean {
  try {
    return Boolean(RawJson.parse(text));
  } catch {
    return false;
  }
}

function parseTask(json: string, line: number): RawJson {
  if (Buffer.byteLength(json) > TASK_BYTES_MAX) throw taskTooLong(line);
  try {
    return RawJson.parse(json, TASK_DEPTH_MAX).oneLine();
  } catch (error) {
    if (!(error instanceof JsonError)) throw error;
    const hint = json.trim() === "{" ? ". Put each task on a line of its own, or all in one array" : "";
    const at = line + countLineBreaks(json.trim().slice(0, error.offset));
    throw new TaskFileError(`line ${at} is ${error.message}${hint}`);
  }
}

function explain(error: unknown): string {
  if (error instanceof TaskFileError) return error.message;
  const { code, message } = error as NodeJS.ErrnoException;
  if (code === undefined) throw error;
  if (code === "ENOENT") return "does not exist";
  if (code === "EISDIR") return "is a folder, not a file of tasks";
  return code.startsWith("Z_") ? `is not a whole gzip file (${message})` : `could not be read (${message})`;
}

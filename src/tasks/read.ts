import { statSync } from "node:fs";
import { extname } from "node:path";
import { Readable } from "node:stream";
import { BadInputError } from "../errors/bad-input.js";
import { RawJson } from "../json/raw-json.js";
import { FILE_FORMATS, type FileFormat, TASK_FORMATS, type TaskFormat } from "./formats.js";
import { HEAD_BYTES, otherFormatIn } from "./other-formats.js";
import { separatorIn } from "./table.js";
import {
  decode,
  parseTask,
  peek,
  readBytes,
  TASK_BYTES_MAX,
  type TaskFile,
  TaskFileError,
  type TaskText,
  taskTooLong,
} from "./task-text.js";

const TASK_DEPTH_MAX = 100;
const HEAD_LENGTH = 1024 * 1024;
const NOT_UTF8 = "is not UTF-8 text. Save it as UTF-8";

export interface TaskSource extends Pick<TaskFile, "path" | "tasksAt" | "columns" | "onNotice"> {
  /** Otherwise taken from the name and the first line. */
  format?: TaskFormat;
  /** Returns what is wrong with a task, as the rest of a sentence that begins with its place. */
  objection?(task: RawJson): string | undefined;
}

/** Yields each task as one line of JSON. Any fault is a `BadInputError`. */
export async function* readTasks(source: TaskSource): AsyncGenerator<RawJson> {
  try {
    let count = 0;
    for await (const text of split(source)) {
      const place = text.line === undefined ? `task ${count + 1}` : `line ${text.line}`;
      if (Buffer.byteLength(text.json) > TASK_BYTES_MAX) throw taskTooLong(place);
      const task = parseTask(text, TASK_DEPTH_MAX).oneLine();
      const problem = source.objection?.(task);
      if (problem !== undefined) throw new TaskFileError(`${place} ${problem}`);
      count++;
      yield task;
    }
    if (count === 0) throw new TaskFileError("holds no tasks");
  } catch (error) {
    const name = source.path === "-" ? "standard input" : source.path;
    throw new BadInputError(`${name} ${explain(error)}. Nothing was run.`, { cause: error });
  }
}

async function* split(source: TaskSource): AsyncGenerator<TaskText> {
  const { path } = source;
  const [start, bytes] = await peek(await readBytes(path), HEAD_BYTES);
  const magic = Buffer.concat(start);
  const binary = formatWhere(
    (format, name) =>
      format.magic &&
      (name === source.format || magic.toString("latin1", 0, HEAD_BYTES).startsWith(format.magic)),
  );
  if (binary) {
    for await (const _ of bytes) break;
    const { split } = fitting(binary, source);
    if (path === "-" || !statSync(path).isFile())
      throw new TaskFileError(`is ${binary.replace(/^./, (it) => it.toUpperCase())}, which must be a file`);
    return yield* split({ ...source, head: "", isWhole: false, chunks: Readable.from([]) });
  }
  const otherFormat = otherFormatIn(magic);
  if (otherFormat) {
    for await (const _ of bytes) break;
    throw new TaskFileError(otherFormat);
  }
  const [first, chunks] = await peek(decode(bytes), HEAD_LENGTH);
  const head = first.join("");
  if (head.includes("\0")) throw new TaskFileError(`${NOT_UTF8}, with no NUL characters`);
  if (head.trimStart().startsWith("```"))
    throw new TaskFileError("starts with a Markdown fence. Remove the lines with ```");
  const { split } = fitting(source.format ?? formatOf(source, head), source);
  yield* split({ ...source, head, isWhole: head.length < HEAD_LENGTH, chunks });
}

const formatWhere = (fits: (format: FileFormat, name: TaskFormat) => unknown): TaskFormat | undefined =>
  TASK_FORMATS.find((name) => fits(FILE_FORMATS[name], name));

function formatOf({ path, tasksAt, columns }: TaskSource, head: string): TaskFormat {
  const extension = extname(path.toLowerCase().replace(/\.gz$/, "")).slice(1);
  const named = formatWhere(({ extensions }) => extensions?.includes(extension));
  if (named) return named;
  if (tasksAt !== undefined) return "json";
  const text = head.trimStart();
  const [firstLine = "", secondLine = ""] = text.split(/\s*[\r\n]\s*/, 2);
  if (isJson(firstLine) && secondLine !== "" && !columns) return "jsonl";
  if (text.startsWith("[") || /^\{\s*[\r\n]/.test(text)) return "json";
  if (text.startsWith("{")) return extension === "json" && secondLine === "" ? "json" : "jsonl";
  if (extension.includes("json")) return "jsonl";
  return columns || (!isJson(firstLine) && separatorIn(head)) ? "csv" : "jsonl";
}

function fitting(name: TaskFormat, { tasksAt, columns }: TaskSource): FileFormat {
  const format: FileFormat = FILE_FORMATS[name];
  if (tasksAt !== undefined && format.takes !== "tasksAt")
    throw new TaskFileError(`is read as ${name}, but --tasks-at is for JSON and YAML`);
  if (columns && format.takes !== "columns")
    throw new TaskFileError(`is read as ${name}, but --columns is for CSV and TSV`);
  return format;
}

function isJson(text: string): boolean {
  try {
    return Boolean(RawJson.parse(text));
  } catch {
    return false;
  }
}

function explain(error: unknown): string {
  if (error instanceof TaskFileError) return error.message;
  const { code, message } = error as NodeJS.ErrnoException;
  if (code === undefined) throw error;
  if (code === "ENOENT") return "does not exist";
  if (code === "EISDIR") return "is a folder, not a file of tasks";
  if (code === "ERR_ENCODING_INVALID_ENCODED_DATA") return NOT_UTF8;
  return code.startsWith("Z_") ? `is not a whole gzip file (${message})` : `could not be read (${message})`;
}

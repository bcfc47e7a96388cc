import { statSync } from "node:fs";
import { extname } from "node:path";
import { BadInputError } from "../errors/bad-input.js";
import { JsonError, RawJson } from "../json/raw-json.js";
import { tasksIn } from "./document.js";
import { splitJsonArray } from "./json-array.js";
import { splitJsonLines } from "./json-lines.js";
import { HEAD_BYTES, otherFormatIn } from "./other-formats.js";
import { separatorIn, splitTable } from "./table.js";
import {
  decode,
  peek,
  readBytes,
  TASK_BYTES_MAX,
  TaskFileError,
  type TaskText,
  taskTooLong,
  wholeText,
} from "./task-text.js";

export const TASK_FORMATS = ["jsonl", "json", "csv", "tsv", "yaml", "parquet"] as const;
export type TaskFormat = (typeof TASK_FORMATS)[number];

const TASK_DEPTH_MAX = 100;
const HEAD_LENGTH = 1024 * 1024;
const JSON_DOCUMENT_MEBIBYTES_MAX = 256;
const YAML_MEBIBYTES_MAX = 16;
const NOT_UTF8 = "is not UTF-8 text. Save it as UTF-8";

export interface TaskSource {
  /** `-` is standard input. */
  path: string;
  /** Otherwise taken from the name and the first line. */
  format?: TaskFormat;
  /** The key, or the path of keys, that holds the list of tasks in a JSON or YAML object. */
  tasksAt?: string;
  /** The names of the columns of a table that has no header. */
  columns?: readonly string[];
  /** Returns what is wrong with a task, as the rest of a sentence that begins with its place. */
  objection?(task: RawJson): string | undefined;
  onNotice?(message: string): void;
}

/** Yields each task as one line of JSON. Any fault is a `BadInputError`. */
export async function* readTasks(source: TaskSource): AsyncGenerator<RawJson> {
  try {
    let count = 0;
    for await (const text of split(source)) {
      const place = text.line === undefined ? `task ${count + 1}` : `line ${text.line}`;
      if (Buffer.byteLength(text.json) > TASK_BYTES_MAX) throw taskTooLong(place);
      const task = parse(text, TASK_DEPTH_MAX).oneLine();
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
  const { path, tasksAt, columns } = source;
  const [start, bytes] = await peek(await readBytes(path), HEAD_BYTES);
  const magic = Buffer.concat(start);
  if (source.format === "parquet" || magic.toString("latin1", 0, 5) === "PAR1\x15") {
    requireFit("parquet", source);
    for await (const _ of bytes) break;
    if (path === "-" || !statSync(path).isFile()) throw new TaskFileError("is Parquet, which must be a file");
    return yield* (await import("./parquet.js")).splitParquet(path);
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
  const format = source.format ?? formatOf(source, head);
  requireFit(format, source);
  if (format === "jsonl") return yield* splitJsonLines(chunks);
  if (format === "csv" || format === "tsv") {
    const isWhole = head.length < HEAD_LENGTH;
    return yield* splitTable(chunks, {
      head,
      isWhole,
      format,
      statedFormat: source.format,
      columns,
      onNotice: source.onNotice,
    });
  }
  if (format === "json" && tasksAt === undefined && !/^\s*\{/.test(head))
    return yield* splitJsonArray(chunks);

  const documents =
    format === "yaml"
      ? (await import("./yaml.js")).yamlDocuments(await wholeText(chunks, YAML_MEBIBYTES_MAX))
      : [parse({ json: await wholeText(chunks, JSON_DOCUMENT_MEBIBYTES_MAX), line: 1 })];
  const isOneTaskEach = documents.length > 1 && tasksAt === undefined;
  for (const { text } of isOneTaskEach ? documents : documents.flatMap((it) => tasksIn(it, tasksAt)))
    yield { json: text };
}

function formatOf({ path, tasksAt, columns }: TaskSource, head: string): TaskFormat {
  const extension = extname(path.toLowerCase().replace(/\.gz$/, "")).slice(1);
  if (extension === "csv" || extension === "tsv") return extension;
  if (extension === "yaml" || extension === "yml") return "yaml";
  if (tasksAt !== undefined) return "json";
  const text = head.trimStart();
  const [firstLine = "", secondLine = ""] = text.split(/\s*[\r\n]\s*/, 2);
  if (isJson(firstLine) && secondLine !== "" && !columns) return "jsonl";
  if (text.startsWith("[") || /^\{\s*[\r\n]/.test(text)) return "json";
  if (text.startsWith("{")) return extension === "json" && secondLine === "" ? "json" : "jsonl";
  if (extension.includes("json")) return "jsonl";
  return columns || (!isJson(firstLine) && separatorIn(head)) ? "csv" : "jsonl";
}

function requireFit(format: TaskFormat, { tasksAt, columns }: TaskSource): void {
  if (tasksAt !== undefined && format !== "json" && format !== "yaml")
    throw new TaskFileError(`is read as ${format}, but --tasks-at is for JSON and YAML`);
  if (columns && format !== "csv" && format !== "tsv")
    throw new TaskFileError(`is read as ${format}, but --columns is for CSV and TSV`);
}

function isJson(text: string): boolean {
  try {
    return Boolean(RawJson.parse(text));
  } catch {
    return false;
  }
}

function parse({ json, line }: TaskText, depthMax?: number): RawJson {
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

function explain(error: unknown): string {
  if (error instanceof TaskFileError) return error.message;
  const { code, message } = error as NodeJS.ErrnoException;
  if (code === undefined) throw error;
  if (code === "ENOENT") return "does not exist";
  if (code === "EISDIR") return "is a folder, not a file of tasks";
  if (code === "ERR_ENCODING_INVALID_ENCODED_DATA") return NOT_UTF8;
  return code.startsWith("Z_") ? `is not a whole gzip file (${message})` : `could not be read (${message})`;
}

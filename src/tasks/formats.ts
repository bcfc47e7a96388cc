// The formats of task files. Those of task folders are in folders.ts.
import type { RawJson } from "../json/raw-json.js";
import { tasksIn } from "./document.js";
import { splitJsonArray } from "./json-array.js";
import { splitJsonLines } from "./json-lines.js";
import { splitTable } from "./table.js";
import { parseTask, type TaskFile, type TaskText, wholeText } from "./task-text.js";

const JSON_DOCUMENT_MEBIBYTES_MAX = 256;
const YAML_MEBIBYTES_MAX = 16;

export interface FileFormat {
  /** Endings of a file's name that settle its format. */
  extensions?: readonly string[];
  /** How a file of a binary format begins. Such a format reads the path itself, and is given no text. */
  magic?: string;
  /** The option that applies to this format, and not to all. */
  takes?: "tasksAt" | "columns";
  split(file: TaskFile): AsyncIterable<TaskText>;
}

export const FILE_FORMATS = {
  jsonl: { split: ({ chunks }) => splitJsonLines(chunks) },
  json: { takes: "tasksAt", split: splitJson },
  csv: { extensions: ["csv"], takes: "columns", split: (file) => splitTable(file, "csv") },
  tsv: { extensions: ["tsv"], takes: "columns", split: (file) => splitTable(file, "tsv") },
  yaml: { extensions: ["yaml", "yml"], takes: "tasksAt", split: splitYaml },
  parquet: { magic: "PAR1\x15", split: splitParquet },
} satisfies Record<string, FileFormat>;

export type TaskFormat = keyof typeof FILE_FORMATS;
export const TASK_FORMATS = Object.keys(FILE_FORMATS) as TaskFormat[];

async function* splitJson({ chunks, head, tasksAt }: TaskFile): AsyncGenerator<TaskText> {
  if (tasksAt === undefined && !/^\s*\{/.test(head)) return yield* splitJsonArray(chunks);
  const json = await wholeText(chunks, JSON_DOCUMENT_MEBIBYTES_MAX);
  yield* splitDocuments([parseTask({ json, line: 1 })], tasksAt);
}

// The libraries of these two are loaded only when they are used.
async function* splitYaml({ chunks, tasksAt }: TaskFile): AsyncGenerator<TaskText> {
  const { yamlDocuments } = await import("./yaml.js");
  yield* splitDocuments(yamlDocuments(await wholeText(chunks, YAML_MEBIBYTES_MAX)), tasksAt);
}

async function* splitParquet({ path }: TaskFile): AsyncGenerator<TaskText> {
  yield* (await import("./parquet.js")).splitParquet(path);
}

function splitDocuments(documents: RawJson[], tasksAt: string | undefined): TaskText[] {
  const isOneTaskEach = documents.length > 1 && tasksAt === undefined;
  const tasks = isOneTaskEach ? documents : documents.flatMap((it) => tasksIn(it, tasksAt));
  return tasks.map(({ text }) => ({ json: text }));
}

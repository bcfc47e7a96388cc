import { pipeline, Readable } from "node:stream";
import { CsvError, type Info, parse } from "csv-parse";
import { stringify } from "../../rollout/raw-json.js";
import { TASK_LENGTH_MAX, TaskFileError, type TaskText, taskTooLong } from "./task-text.js";

const SEPARATORS = [",", "\t", ";", "|"];
/** Excel reads and writes this line to name the separator. */
const SEPARATOR_LINE = /^"?sep=(.)"?\s*[\r\n]/i;
const COLUMNS_MAX = 100_000;
const LINES_COMPARED_MAX = 8;
const TITLE_HINT = "If that line is a title, remove it: the first line must name the columns";

/** The separator that the first line uses most. If it uses none, it may be a title, and the next lines tell. */
export function separatorIn(head: string): string | undefined {
  const declared = SEPARATOR_LINE.exec(head)?.[1];
  if (declared) return declared;
  const [first = "", ...others] = head
    .replace(/"[^"]*"/g, "_")
    .trim()
    .split(/[\r\n]+/, LINES_COMPARED_MAX);
  const uses = (line: string, separator: string): number => line.split(separator).length - 1;
  const [mostUsed] = SEPARATORS.filter((it) => uses(first, it)).sort(
    (a, b) => uses(first, b) - uses(first, a),
  );
  const rows = others.slice(-3);
  const isInEveryRow = (it: string): boolean =>
    rows.length > 1 && rows.every((row) => uses(row, it) > 0 && uses(row, it) === uses(rows[0] ?? "", it));
  return mostUsed ?? SEPARATORS.find(isInEveryRow);
}

/** Turns each row under the header into an object of strings. */
export async function* splitTable(
  chunks: AsyncIterable<string>,
  head: string,
  usualSeparator: "," | "\t",
): AsyncGenerator<TaskText> {
  const isUsual = usualSeparator === "\t" && /^[^\r\n]*\t/.test(head);
  const delimiter = isUsual ? usualSeparator : (separatorIn(head) ?? usualSeparator);
  // The parser runs ahead of the loop below, and drops what it holds when it fails.
  let lastLineParsed = 0;
  const parser = parse({
    delimiter,
    record_delimiter: ["\r\n", "\n", "\r"],
    from_line: SEPARATOR_LINE.test(head) ? 2 : 1,
    info: true,
    relax_column_count: true,
    // Most programs write tab-separated text without quoting, so there a stray quote is a character.
    relax_quotes: delimiter === "\t",
    max_record_size: TASK_LENGTH_MAX,
    // Empty cells count nothing towards that size. Further separators become text, which does.
    ignore_last_delimiters: COLUMNS_MAX + 1,
    on_record: (row, { lines }) => {
      lastLineParsed = lines;
      return row;
    },
  });
  const rows: AsyncIterable<{ record: string[]; info: Info }> = pipeline(
    Readable.from(chunks),
    parser,
    () => {},
  );
  let header: Header | undefined;
  let nextLine = 1;
  try {
    for await (const { record, info } of rows) {
      const line = nextLine;
      nextLine = info.lines + 1;
      if (record.length > COLUMNS_MAX)
        throw new TaskFileError(`line ${line} has more than ${COLUMNS_MAX} cells`);
      if (record.every((cell) => cell.trim() === "")) continue;
      if (header) yield { json: rowAsJson(header, record, line), line };
      else header = headerFrom(record, info.lines);
    }
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    if (error.code === "CSV_MAX_RECORD_SIZE") throw taskTooLong(lastLineParsed + 1);
    throw new TaskFileError(
      error.code === "CSV_QUOTE_NOT_CLOSED"
        ? `line ${lastLineParsed + 1} starts a row with a quote that is never closed`
        : `line ${parser.info.lines} has a quote inside a cell. Quote the whole cell, and double the quotes in it`,
    );
  }
}

interface Header {
  names: string[];
  line: number;
}

function headerFrom(cells: string[], line: number): Header {
  const names = cells.map((cell) => cell.trim());
  const seen = new Set<string>();
  for (const name of names) {
    if (name !== "" && seen.has(name))
      throw new TaskFileError(`line ${line} names the column "${name}" twice`);
    seen.add(name);
  }
  return { names, line };
}

function rowAsJson({ names, line: headerLine }: Header, cells: string[], line: number): string {
  const isShort = names.slice(cells.length).some((name) => name !== "");
  if (isShort || cells.slice(names.length).some((cell) => cell !== "")) {
    throw new TaskFileError(
      `line ${line} has ${cells.length} cell${cells.length === 1 ? "" : "s"}, but the header on line ${headerLine} has ${names.length}. ${TITLE_HINT}`,
    );
  }
  const task = new Map<string, string>();
  for (const [column, name] of names.entries()) {
    const cell = cells[column] ?? "";
    if (name !== "") task.set(name, cell);
    // A first column without a name is the row number that pandas and R write.
    else if (column > 0 && cell !== "") {
      throw new TaskFileError(
        `line ${line} has a value in column ${column + 1}, which line ${headerLine} does not name. ${TITLE_HINT}`,
      );
    }
  }
  return stringify(task);
}

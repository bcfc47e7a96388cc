import { pipeline, Readable } from "node:stream";
import { CsvError, type Info, type Options, parse } from "csv-parse";
import { stringify } from "../json/raw-json.js";
import { counted } from "../wording/figures.js";
import { couldBeRows, usesQuoting } from "./tab-quoting.js";
import { titleIn } from "./table-title.js";
import { TASK_BYTES_MAX, type TaskFile, TaskFileError, type TaskText, taskTooLong } from "./task-text.js";

const SEPARATORS = [",", "\t", ";", "|"];
/** Excel reads and writes this line to name the separator. */
const SEPARATOR_LINE = /^"?sep=(.)"?\s*[\r\n]/i;
const COLUMNS_MAX = 100_000;
/** Every task repeats the names. */
const NAME_LENGTH_MAX = 1000;
const LINES_COMPARED_MAX = 8;
const HEADER_HINT =
  "One row must name all the columns, unless --columns does. Remove any title or second header";
const QUOTE_HINT = "Add --format tsv to take quotes as text, or --format csv to take them as quoting";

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
  const rows = others.slice(-2);
  const isInEveryRow = (it: string): boolean =>
    rows.length > 1 && rows.every((row) => uses(row, it) > 0 && uses(row, it) === uses(rows[0] ?? "", it));
  // A title may have a comma of its own.
  const isTitles = mostUsed === undefined || !isInEveryRow(mostUsed);
  return (isTitles && SEPARATORS.find(isInEveryRow)) || mostUsed;
}

/** Turns each row under the header into an object of strings. */
export async function* splitTable(table: TaskFile, format: "csv" | "tsv"): AsyncGenerator<TaskText> {
  const { head, chunks, columns, onNotice } = table;
  const isTabbed = format === "tsv" && /^[^\r\n]*\t/.test(head);
  const delimiter = isTabbed ? "\t" : (separatorIn(head) ?? (format === "tsv" ? "\t" : ","));
  const declared = SEPARATOR_LINE.test(head) ? 1 : 0;
  const title = columns ? [] : titleIn(withoutLines(head, declared), delimiter);
  const words = title.join(" ").replaceAll(delimiter, " ").trim().slice(0, 60);
  if (words) onNotice?.(`Passing over the title above the table's header: ${JSON.stringify(words)}`);
  const linesAbove = declared + title.length;
  let header = columns && headerFrom(columns, "--columns");
  let isFirst = true;
  let last: Row | undefined;
  for await (const row of rowsOf(
    withoutStart(chunks, head.length - withoutLines(head, linesAbove).length),
    delimiter,
    linesAbove,
    { ...table, head: withoutLines(head, linesAbove) },
  )) {
    if (row.cells.length > COLUMNS_MAX)
      throw new TaskFileError(`line ${row.line} has more than ${COLUMNS_MAX} cells`);
    if (!header) header = headerFrom(requireNames(row), `line ${row.line}`);
    else if (!isFirst || row.cells.some((cell, at) => cell.trim() !== header?.names[at]))
      yield { json: rowAsJson(header, row), line: row.line };
    isFirst = false;
    last = row;
  }
  if (last && !columns && isTotal(last))
    throw new TaskFileError(
      `line ${last.line} seems to be a spreadsheet's total. Remove it or, if it is a task, name the columns with --columns A,B,…`,
    );
}

const isTotal = ({ cells: [label = "", ...others] }: Row): boolean =>
  /^(grand )?totals?:?$/i.test(label.trim()) &&
  others.includes("") &&
  others.every((cell) => !/\p{L}/u.test(cell));

const withoutLines = (text: string, count: number): string =>
  text.replace(new RegExp(String.raw`^([^\r\n]*(\r\n|\n|\r)){${count}}`), "");

/** The parser would stumble over a quote in a line that it is told to pass over. */
async function* withoutStart(chunks: AsyncIterable<string>, length: number): AsyncGenerator<string> {
  let left = length;
  for await (const chunk of chunks) {
    yield chunk.slice(Math.max(0, left));
    left -= chunk.length;
  }
}

interface Row {
  cells: string[];
  /** Where it starts. */
  line: number;
}

/** A header typed as `a, b, c` shows that such spaces are no part of a cell. */
function isPadded(head: string, delimiter: string): boolean {
  const [header = ""] = head.trimStart().split(/[\r\n]/, 1);
  const [, ...laterNames] = header.split(delimiter);
  return laterNames.length > 0 && laterNames.every((name) => name.startsWith(" "));
}

/** The rows that are not blank. */
async function* rowsOf(
  chunks: AsyncIterable<string>,
  delimiter: string,
  linesAbove: number,
  table: TaskFile,
): AsyncGenerator<Row> {
  const { head, format: statedFormat } = table;
  const isGuessed = delimiter === "\t" && statedFormat !== "csv";
  const isQuoted = !isGuessed || (statedFormat !== "tsv" && usesQuoting(head, table.isWhole));
  // Kept as the parser goes, because it runs ahead of its reader and drops what it holds when it fails.
  let last = { lines: 0, empty_lines: 0 };
  const lineOfNextRow = (now: Info): number =>
    linesAbove + last.lines + 1 + now.empty_lines - last.empty_lines;
  const options: Options<Row, string[]> = {
    delimiter,
    record_delimiter: ["\r\n", "\n", "\r"],
    relax_column_count: true,
    skip_empty_lines: true,
    ltrim: delimiter !== "\t" && isPadded(head, delimiter),
    quote: isQuoted,
    max_record_size: TASK_BYTES_MAX,
    // Empty cells count nothing towards that size. Further separators become text, which does.
    ignore_last_delimiters: COLUMNS_MAX + 1,
    on_record(cells, info) {
      const line = lineOfNextRow(info);
      last = info;
      if (isGuessed && linesAbove + info.lines > line && couldBeRows(cells.join("\t"), cells.length))
        throw new TaskFileError(
          `line ${line} has a quote that seems to take in the rows below it. ${QUOTE_HINT}`,
        );
      return cells.some((cell) => cell.trim() !== "") ? { cells, line } : null;
    },
  };
  // Its declarations let `on_record` change a row's type only together with `columns`.
  const parser = parse(options as unknown as Options);
  try {
    yield* pipeline(Readable.from(chunks), parser, () => {});
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    const line = lineOfNextRow(parser.info);
    if (error.code === "CSV_MAX_RECORD_SIZE") throw taskTooLong(`line ${line}`);
    if (isGuessed)
      throw new TaskFileError(`line ${line} has a stray quote, unlike the rows above. ${QUOTE_HINT}`);
    throw new TaskFileError(
      error.code === "CSV_QUOTE_NOT_CLOSED"
        ? `line ${line} starts a row with a quote that is never closed`
        : `line ${linesAbove + parser.info.lines} has a quote inside a cell. Quote the whole cell, and double the quotes in it`,
    );
  }
}

interface Header {
  names: string[];
  /** Up to the last column that has a name. */
  cellsMin: number;
  /** Where the names come from. */
  place: string;
}

/** A number, a question or a sentence names no column. pandas numbers columns that have no names. */
function requireNames({ cells, line }: Row): string[] {
  const value = cells.find((cell) =>
    /^-?[\d.,]*\d$|\s.*[?.!]$|^(\S+\s+){8}/s.test(cell.trim().slice(-NAME_LENGTH_MAX)),
  );
  const isNumbered = cells.filter(Boolean).every((cell, at) => cell === String(at));
  if (value === undefined || isNumbered) return cells;
  throw new TaskFileError(
    `line ${line} does not seem to be a header, since it holds ${JSON.stringify(value.slice(0, 60))}. If it is a title, remove it. Otherwise name the columns with --columns A,B,…; a first row of just those names is passed over`,
  );
}

function headerFrom(cells: readonly string[], place: string): Header {
  const names = cells.map((cell) => cell.trim());
  const seen = new Set<string>();
  for (const name of names) {
    if (name.length > NAME_LENGTH_MAX) {
      throw new TaskFileError(
        `${place} has a cell of more than ${NAME_LENGTH_MAX} characters, but the first line must name the columns`,
      );
    }
    if (name !== "" && seen.has(name))
      throw new TaskFileError(`${place} names the column "${name}" twice. ${HEADER_HINT}`);
    seen.add(name);
  }
  return { names, cellsMin: names.findLastIndex(Boolean) + 1, place };
}

function rowAsJson({ names, cellsMin, place }: Header, { cells, line }: Row): string {
  if (cells.length < cellsMin || cells.slice(names.length).some(Boolean)) {
    throw new TaskFileError(
      `line ${line} has ${counted(cells.length, "cell")}, but ${place} names ${names.length}. ${HEADER_HINT}`,
    );
  }
  const task = new Map<string, string>();
  for (const [column, cell] of cells.entries()) {
    const name = names[column];
    if (name) task.set(name, cell);
    // A first column without a name is the row number that pandas and R write.
    else if (column > 0 && cell !== "") {
      throw new TaskFileError(
        `line ${line} has a value in column ${column + 1}, which ${place} does not name. ${HEADER_HINT}`,
      );
    }
  }
  return stringify(task);
}

import { parse } from "csv-parse/sync";

const TITLE_LINES_MAX = 10;

const isFilled = (cell: string): boolean => cell.trim() !== "";
const startOf = (cells: readonly string[]): number => cells.findIndex(isFilled);
/** It has one cell of text, or only commas that a space follows. */
const isProse = (cells: readonly string[]): boolean =>
  cells.filter(isFilled).every((cell, at) => at === 0 || cell.startsWith(" "));

/** The lines above a table's header, blank ones included. None unless they can be told from a header and its rows. */
export function titleIn(head: string, delimiter: string): string[] {
  const lines = head.split(/\r\n|\n|\r/, TITLE_LINES_MAX + 1);
  // Below a quote that stays open, the lines are one cell's.
  const open = lines.findIndex((line) => line.startsWith('"') && line.split('"').length % 2 === 0);
  const rows = lines.slice(0, open < 0 ? undefined : open).map((line) => cellsOf(line, delimiter));
  // A header may be typed with spaces too. Only a blank line tells it from a row of one column, such as "Smith, John".
  const headerAt = rows.findIndex(
    (cells, at) =>
      !isProse(cells) || (cells.filter(isFilled).length > 1 && rows[at - 1]?.some(isFilled) === false),
  );
  const header = rows[headerAt];
  if (!header) return [];
  const above = rows.slice(0, headerAt).filter((cells) => cells.some(isFilled));
  // pandas leaves the first name blank, and a header with spaces looks like a sentence.
  const isTitle = (cells: string[]): boolean =>
    startOf(cells) <= startOf(header) &&
    (cells.filter(isFilled).length === 1 || cells.length < header.length);
  return above.length > 0 && above.every(isTitle) ? lines.slice(0, headerAt) : [];
}

function cellsOf(line: string, delimiter: string): string[] {
  try {
    return parse(line, { delimiter })[0] ?? [];
  } catch {
    return line.split(delimiter);
  }
}

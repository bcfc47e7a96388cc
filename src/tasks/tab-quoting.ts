import { parse } from "csv-parse/sync";

// Spreadsheets and pandas quote the cells of tab-separated text as they do in CSV. Most other programs never
// quote, and their cells may begin with a quote all the same.

/** Whether every quote at the start of a file is where a program that quotes would have put it. */
export function usesQuoting(head: string, isWhole: boolean): boolean {
  const swallowsRows = (cells: string[]): boolean =>
    cells.length > 1 && couldBeRows(cells.join("\t"), cells.length);
  try {
    const record_delimiter = ["\r\n", "\n", "\r"];
    return !parse(head, { delimiter: "\t", record_delimiter, relax_column_count: true }).some(swallowsRows);
  } catch (error) {
    return !isWhole && (error as NodeJS.ErrnoException).code === "CSV_QUOTE_NOT_CLOSED";
  }
}

/** Whether the text is several lines, each of which would do as a row. */
export function couldBeRows(text: string, cellCount: number): boolean {
  const lines = text.split(/[\r\n]+/);
  return (
    lines.length > 1 && lines.every((line) => !line.startsWith("\t") && line.split("\t").length === cellCount)
  );
}

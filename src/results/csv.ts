import type { ResultRow } from "../schemas/row.js";
import { COLUMNS } from "./table-columns.js";

export const CSV_HEADER = `${COLUMNS.map(({ name }) => name).join(",")}\r\n`;

export const csvLine = (row: ResultRow): string =>
  `${COLUMNS.map((column) => cell(column.valueOf(row))).join(",")}\r\n`;

/** A spreadsheet would run text that starts like a formula, so such text gets an apostrophe first. */
function cell(value: unknown): string {
  if (typeof value !== "string") return String(value ?? "");
  const inert = /^(\s*[=+\-@＝＋－＠]|[\t\r\n])/.test(value) ? `'${value}` : value;
  return /[",;\t\r\n]/.test(inert) ? `"${inert.replaceAll('"', '""')}"` : inert;
}

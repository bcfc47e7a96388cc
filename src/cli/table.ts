import { styleText } from "node:util";
import stringWidth from "string-width";
import { printableLine } from "./printable.js";

export type Colour = "red" | "green" | "yellow" | "cyan" | "dim" | "bold";

export interface Column<Row> {
  title: string;
  value(row: Row): string | number | null | undefined;
  colour?(row: Row): Colour | undefined;
  isNumeric?: boolean;
}

const GAP = "  ";
const LAST_WIDTH_MIN = 20;

/** Node colours only on a terminal, and not under `NO_COLOR`. */
export const painted = (colour: Colour | undefined, text: string): string =>
  colour ? styleText(colour, text) : text;

/** A line for each fact that has a value. */
export const factLines = (
  facts: Record<string, string | false | null | undefined>,
  labelWidth: number,
  { indent = "", lengthMax = 1000 } = {},
): string =>
  Object.entries(facts)
    .map(([label, value]) =>
      value ? `${indent}${painted("dim", label.padEnd(labelWidth))}${printableLine(value, lengthMax)}\n` : "",
    )
    .join("");

/** Aligned columns, of text that cannot steer a terminal. On one, the last column is cut to fit. */
export function table<Row>(rows: readonly Row[], columns: readonly Column<Row>[]): string {
  const cells = [
    columns.map(({ title }) => title),
    ...rows.map((row) => columns.map(({ value }) => printableLine(String(value(row) ?? "-")))),
  ];
  const widths = columns.map((_, at) =>
    cells.reduce((most, line) => Math.max(most, stringWidth(line[at] ?? "")), 0),
  );
  const used = widths.slice(0, -1).reduce((sum, width) => sum + width + GAP.length, 0);
  const room = Math.max((process.stdout.columns || Infinity) - used, LAST_WIDTH_MIN);

  const line = (texts: string[], row: Row | undefined): string =>
    columns
      .map(({ isNumeric, colour }, at) => {
        const isLast = at === columns.length - 1;
        const text = isLast ? printableLine(texts[at] ?? "", Math.min(room, 200)) : (texts[at] ?? "");
        const padding = " ".repeat(Math.max((widths[at] ?? 0) - stringWidth(text), 0));
        const shown = painted(row === undefined ? "dim" : colour?.(row), text);
        return isNumeric ? padding + shown : shown + padding;
      })
      .join(GAP)
      .trimEnd();
  return cells.map((texts, index) => `${line(texts, rows[index - 1])}\n`).join("");
}

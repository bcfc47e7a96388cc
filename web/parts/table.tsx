import type { ComponentChildren, VNode } from "preact";

export interface Column<Row> {
  title: string;
  cell(row: Row): ComponentChildren;
  /** `number` aligns right. `fill` takes the spare width, and is cut to one line. */
  kind?: "number" | "fill" | "wrap" | "whole";
  /** Left out on a narrow screen. */
  isMinor?: boolean;
}

interface TableProps<Row> {
  rows: readonly Row[];
  columns: readonly Column<Row>[];
  keyOf(row: Row): string | number;
  isSelected?(row: Row): boolean;
  /** It scrolls within a few rows' height. */
  isShort?: boolean;
}

export const Table = <Row,>({ rows, columns, keyOf, isSelected, isShort }: TableProps<Row>): VNode => (
  <div class={isShort ? "scroller short" : "scroller"}>
    <table>
      <thead>
        <tr>
          {columns.map(({ title, kind, isMinor }) => (
            <th key={title} scope="col" class={kind} data-minor={isMinor}>
              {title}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((row) => (
          <tr key={keyOf(row)} aria-current={isSelected?.(row) || undefined}>
            {columns.map(({ title, kind, isMinor, cell }) => (
              <td key={title} class={kind} data-minor={isMinor}>
                {cell(row)}
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  </div>
);

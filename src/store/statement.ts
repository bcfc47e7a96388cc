import type Sqlite from "better-sqlite3";

/** Its rows come as lists, because the binding takes longer to make an object than SQLite to find the row. */
export interface Prepared {
  statement: Sqlite.Statement;
  columns: string[];
  isChange: boolean;
}

export function prepare(sqlite: Sqlite.Database, sql: string): Prepared {
  const statement = sqlite.prepare(sql);
  const columns = statement.reader ? statement.raw().columns() : [];
  return { statement, columns: columns.map(({ name }) => name), isChange: !statement.readonly };
}

export function rowOf<Row>(columns: readonly string[], values: readonly unknown[]): Row {
  const row: Record<string, unknown> = {};
  columns.forEach((name, index) => {
    row[name] = values[index];
  });
  return row as Row;
}

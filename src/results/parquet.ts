import { ByteWriter, ParquetWriter, schemaFromColumnData } from "hyparquet-writer";
import type { ResultRow } from "../schemas/row.js";
import { COLUMNS } from "./table-columns.js";

/** A group of rows is held whole, and written in one go. */
const GROUP_ROWS_MAX = 5000;
const GROUP_LENGTH_MAX = 8 * 1024 * 1024;

/** The columns of the CSV export, with their types. */
export async function* parquetOf(rows: AsyncIterable<ResultRow>): AsyncGenerator<Uint8Array> {
  const bytes = new ByteWriter();
  const columnData = COLUMNS.map(({ name, type }) => ({ name, type, data: [] as unknown[] }));
  const writer = new ParquetWriter({ writer: bytes, schema: schemaFromColumnData({ columnData }) });
  let [count, length] = [0, 0];

  function taken(): Uint8Array {
    const written = bytes.getBytes().slice();
    bytes.index = 0;
    return written;
  }
  async function writeGroup(): Promise<void> {
    await writer.write({ columnData, rowGroupSize: GROUP_ROWS_MAX });
    for (const column of columnData) column.data = [];
    [count, length] = [0, 0];
  }

  for await (const row of rows) {
    COLUMNS.forEach((column, at) => {
      const value = column.valueOf(row);
      columnData[at]?.data.push(column.type === "INT64" && value !== null ? BigInt(value) : value);
      if (typeof value === "string") length += value.length;
    });
    if (++count < GROUP_ROWS_MAX && length < GROUP_LENGTH_MAX) continue;
    await writeGroup();
    yield taken();
  }
  if (count > 0) await writeGroup();
  await writer.finish();
  yield taken();
}

import { isUtf8 } from "node:buffer";
import { type FileHandle, open } from "node:fs/promises";
import { parquetMetadataAsync, parquetSchema } from "hyparquet";
import { assembleColumn } from "hyparquet/src/assemble.js";
import { RawJson, stringify } from "../json/raw-json.js";
import { messageOf } from "../scope/message.js";
import { ColumnCursor, PARSERS } from "./parquet-column.js";
import { TaskFileError, type TaskText } from "./task-text.js";

const ROWS_AT_ONCE = 100;

/** Each row as an object. It holds a page of each column at a time, since one row group is often the whole file. */
export async function* splitParquet(path: string): AsyncGenerator<TaskText> {
  const handle = await open(path);
  try {
    const slice = sliceOf(handle, (await handle.stat()).size);
    const metadata = await parquetMetadataAsync({ byteLength: (await handle.stat()).size, slice });
    const schema = parquetSchema(metadata);
    for (const group of metadata.row_groups) {
      const cursors = group.columns.map((column) => new ColumnCursor(slice, schema, column));
      for (let left = Number(group.num_rows); left > 0; left -= ROWS_AT_ONCE) {
        const count = Math.min(left, ROWS_AT_ONCE);
        const leaves = new Map();
        for (const cursor of cursors) leaves.set(cursor.path, await cursor.take(count));
        const fields = schema.children.map(
          (field) => [field.element.name, assembleColumn(field, leaves, PARSERS, 0, count)] as const,
        );
        for (let row = 0; row < count; row++)
          yield { json: stringify(new Map(fields.map(([name, values]) => [name, asJson(values[row])]))) };
      }
    }
  } catch (cause) {
    throw new TaskFileError(`cannot be read as Parquet (${messageOf(cause)})`, { cause });
  } finally {
    await handle.close();
  }
}

const sliceOf =
  (handle: FileHandle, size: number) =>
  async (start: number, end = size): Promise<ArrayBuffer> => {
    const bytes = new Uint8Array(Math.min(end, size) - start);
    await handle.read(bytes, 0, bytes.length, start);
    return bytes.buffer;
  };

function asJson(value: unknown): unknown {
  if (typeof value === "bigint") return new RawJson(String(value));
  if (typeof value !== "object" || value === null || value instanceof RawJson) return value ?? null;
  if (value instanceof Date) return value.toJSON();
  if (value instanceof Uint8Array) return Buffer.from(value).toString(isUtf8(value) ? "utf8" : "base64");
  if (Array.isArray(value)) return value.map(asJson);
  return new Map(Object.entries(value).map(([key, member]) => [key, asJson(member)]));
}

import { isUtf8 } from "node:buffer";
import { type FileHandle, open } from "node:fs/promises";
import { parquetMetadataAsync, parquetSchema, type RowGroup, type SchemaTree } from "hyparquet";
import { assembleColumn } from "hyparquet/src/assemble.js";
import { RawJson, stringify } from "../json/raw-json.js";
import { messageOf } from "../scope/message.js";
import { ColumnCursor } from "./parquet-column.js";
import { PARSERS } from "./parquet-values.js";
import { TaskFileError, type TaskText } from "./task-text.js";

const ROWS_AT_ONCE = 100;
const IN_VARIANT = "variant";

/** Each row as an object. It holds a page of each column at a time, since one row group is often the whole file. */
export async function* splitParquet(path: string): AsyncGenerator<TaskText> {
  const handle = await open(path);
  try {
    const slice = sliceOf(handle, (await handle.stat()).size);
    const metadata = await parquetMetadataAsync({ byteLength: (await handle.stat()).size, slice });
    const schema = parquetSchema(metadata);
    giveOwnPaths(schema);
    const cursorsOf = (group: RowGroup): ColumnCursor[] =>
      group.columns.map((column) => new ColumnCursor(slice, schema, column));
    const binary = await binaryLeavesOf(metadata.row_groups, cursorsOf);
    for (const group of metadata.row_groups) {
      const cursors = cursorsOf(group);
      for (const count of countsIn(group)) {
        const leaves = new Map();
        for (const cursor of cursors) {
          const pages = await cursor.take(count);
          const encoding = binary.has(cursor.leaf) ? "base64" : "utf8";
          const textOf = (value: unknown): unknown =>
            value instanceof Uint8Array ? Buffer.from(value).toString(encoding) : value;
          const data = holdsBytes(cursor.leaf) ? [Array.from(pages.data[0] ?? [], textOf)] : pages.data;
          leaves.set(cursor.leaf.path.join("."), { ...pages, data });
        }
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

function* countsIn(group: RowGroup): Generator<number> {
  for (let left = Number(group.num_rows); left > 0; left -= ROWS_AT_ONCE) yield Math.min(left, ROWS_AT_ONCE);
}

/** The library finds a column by its path with dots, which is the same for a column `a.b` and a member `b` of `a`. */
function giveOwnPaths({ children, path, element }: SchemaTree): void {
  const names = new Set<string>();
  for (const [at, child] of children.entries()) {
    if (names.has(child.element.name)) throw new Error(`two columns are called "${child.element.name}"`);
    names.add(child.element.name);
    // A variant's bytes are for the library to decode.
    child.path = [...path, element.logical_type?.type === "VARIANT" ? `${IN_VARIANT}${at}` : String(at)];
    giveOwnPaths(child);
  }
}

const holdsBytes = ({ element, path }: SchemaTree): boolean =>
  element.type?.endsWith("BYTE_ARRAY") === true &&
  [undefined, "ENUM"].includes(element.logical_type?.type ?? element.converted_type) &&
  !path.some((step) => step.startsWith(IN_VARIANT));

/** The columns with any bytes that are not UTF-8. Were each value judged alone, some text would equal another's base64. */
async function binaryLeavesOf(
  groups: readonly RowGroup[],
  cursorsOf: (group: RowGroup) => ColumnCursor[],
): Promise<Set<SchemaTree>> {
  const found = new Set<SchemaTree>();
  for (const group of groups) {
    for (const cursor of cursorsOf(group).filter(({ leaf }) => holdsBytes(leaf))) {
      for (const count of countsIn(group)) {
        if (found.has(cursor.leaf)) break;
        const [values = []] = (await cursor.take(count)).data;
        if (!Array.from(values).every(isUtf8)) found.add(cursor.leaf);
      }
    }
  }
  return found;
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
  if (value instanceof Uint8Array) return Buffer.from(value).toString("base64");
  if (Array.isArray(value)) return value.map(asJson);
  return new Map(Object.entries(value).map(([key, member]) => [key, asJson(member)]));
}

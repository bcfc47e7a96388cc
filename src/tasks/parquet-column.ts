import type { ColumnChunk, DecodedArray, SchemaElement, SchemaTree } from "hyparquet";
import { parquetHeader, readPage } from "hyparquet/src/column.js";
import { convert, DEFAULT_PARSERS } from "hyparquet/src/convert.js";
import { getMaxDefinitionLevel, getTreePath } from "hyparquet/src/schema.js";
import type { AsyncPages, ColumnDecoder } from "hyparquet/src/types.js";
import { compressors } from "hyparquet-compressors";
import { RawJson } from "../json/raw-json.js";

/** A page's header holds its least and greatest values, which writers cut to 4 KiB each. */
const HEADER_BYTES_MAX = 256 * 1024;
const PAGE_BYTES_MAX = 512 * 1024 * 1024;

export const PARSERS: typeof DEFAULT_PARSERS = {
  ...DEFAULT_PARSERS,
  dateFromDays: (days) => DEFAULT_PARSERS.dateFromDays(days).toJSON().split("T")[0],
  jsonFromBytes: (bytes) => bytes && RawJson.parse(Buffer.from(bytes).toString()),
};

type Slice = (start: number, end: number) => Promise<ArrayBuffer>;

/** One place in a column: a value, or the lack of one at some depth. */
type Entry = [definition: number, repetition: number, value: unknown];

/** Reads one leaf column of a row group from front to back. The library's own reader decodes it whole. */
export class ColumnCursor {
  readonly path: string;
  readonly #decoder: ColumnDecoder;
  readonly #element: SchemaElement;
  readonly #definitionMax: number;
  readonly #end: number;
  #offset: number;
  #dictionary: DecodedArray | undefined;
  #page: Iterator<Entry, undefined> = [].values();
  #next: Entry | undefined;

  constructor(
    private readonly slice: Slice,
    schema: SchemaTree,
    { meta_data: column }: ColumnChunk,
  ) {
    if (!column) throw new Error("a column is encrypted, or in another file");
    const schemaPath = getTreePath(schema, column.path_in_schema);
    this.path = column.path_in_schema.join(".");
    this.#element = (schemaPath.at(-1) as SchemaTree).element;
    this.#definitionMax = getMaxDefinitionLevel(schemaPath);
    this.#offset = Number(column.dictionary_page_offset || column.data_page_offset);
    this.#end = this.#offset + Number(column.total_compressed_size);
    // The library would round a decimal.
    const element = isDecimal(this.#element)
      ? { ...this.#element, converted_type: undefined }
      : this.#element;
    const pathInSchema = column.path_in_schema;
    this.#decoder = {
      ...column,
      pathInSchema,
      schemaPath,
      element,
      compressors,
      parsers: PARSERS,
      utf8: false,
    };
  }

  async take(rows: number): Promise<AsyncPages> {
    const [definitions, repetitions, values]: [number[], number[], unknown[]] = [[], [], []];
    let taken = 0;
    for (;;) {
      this.#next ??= this.#page.next().value;
      if (!this.#next) {
        if (this.#offset >= this.#end) break;
        await this.#turnPage();
        continue;
      }
      const [definition, repetition, value] = this.#next;
      if (repetition === 0 && taken === rows) break;
      if (repetition === 0) taken++;
      this.#next = undefined;
      definitions.push(definition);
      repetitions.push(repetition);
      if (definition === this.#definitionMax) values.push(exactly(value, this.#element));
    }
    if (taken < rows) throw new Error(`the column ${this.path} is cut short`);
    const [definitionLevels, repetitionLevels] = [Uint8Array.from(definitions), Uint8Array.from(repetitions)];
    return { data: [values], skipped: 0, numRows: rows, definitionLevels, repetitionLevels };
  }

  async #turnPage(): Promise<void> {
    const readerOf = async (size: number) => ({
      view: new DataView(await this.slice(this.#offset, this.#offset + size)),
      offset: 0,
    });
    const start = await readerOf(Math.min(HEADER_BYTES_MAX, this.#end - this.#offset));
    const header = parquetHeader(start);
    if (header.uncompressed_page_size > PAGE_BYTES_MAX) throw new Error("a page is larger than 512 MiB");
    this.#offset += start.offset;
    const page = readPage(
      await readerOf(header.compressed_page_size),
      header,
      this.#decoder,
      this.#dictionary,
      0,
    );
    this.#offset += header.compressed_page_size;
    if (header.type === "DICTIONARY_PAGE") this.#dictionary = convert(page.data ?? [], this.#decoder);
    else this.#page = entriesOf(page, this.#definitionMax);
  }
}

function* entriesOf(page: ReturnType<typeof readPage>, definitionMax: number): Generator<Entry, undefined> {
  const { data = [], definitionLevels, repetitionLevels } = page;
  // A flat column comes with its nulls in place, and no levels.
  if (!definitionLevels?.length)
    for (const value of data) yield [value === null ? 0 : definitionMax, 0, value];
  let used = 0;
  for (const [at, definition] of definitionLevels?.entries() ?? [])
    yield [definition, repetitionLevels?.[at] ?? 0, definition === definitionMax ? data[used++] : null];
}

const isDecimal = (element: SchemaElement): boolean => element.converted_type === "DECIMAL";

/** Numbers as Python would print them. */
function exactly(value: unknown, element: SchemaElement): unknown {
  if (isDecimal(element)) {
    const whole =
      value instanceof Uint8Array
        ? BigInt.asIntN(value.length * 8, BigInt(`0x0${Buffer.from(value).toString("hex")}`))
        : BigInt(value as number);
    const scale = element.scale ?? 0;
    const digits = String(whole < 0n ? -whole : whole).padStart(scale + 1, "0");
    const text = scale > 0 ? `${digits.slice(0, -scale)}.${digits.slice(-scale)}` : digits;
    return new RawJson(whole < 0n ? `-${text}` : text);
  }
  if (element.type !== "DOUBLE" && element.type !== "FLOAT") return value;
  return new RawJson(String(value).replace(/^-?\d+$/, "$&.0"));
}

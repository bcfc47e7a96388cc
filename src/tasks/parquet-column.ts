import type { ColumnChunk, DecodedArray, SchemaElement, SchemaTree } from "hyparquet";
import { parquetHeader, readPage } from "hyparquet/src/column.js";
import { convert } from "hyparquet/src/convert.js";
import { getMaxDefinitionLevel, getTreePath } from "hyparquet/src/schema.js";
import type { AsyncPages, ColumnDecoder } from "hyparquet/src/types.js";
import { compressors } from "hyparquet-compressors";
import { exactly, PARSERS, withRawDecimals } from "./parquet-values.js";

/** A page's header holds its least and greatest values, which writers cut to 4 KiB each. */
const HEADER_BYTES_MAX = 256 * 1024;
const PAGE_BYTES_MAX = 512 * 1024 * 1024;

type Slice = (start: number, end: number) => Promise<ArrayBuffer>;

/** One place in a column: a value, or the lack of one at some depth. */
type Entry = [definition: number, repetition: number, value: unknown];

/** Reads one leaf column of a row group from front to back. The library's own reader decodes it whole. */
export class ColumnCursor {
  readonly leaf: SchemaTree;
  readonly #path: string;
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
    this.leaf = schemaPath.at(-1) as SchemaTree;
    this.#path = column.path_in_schema.join(".");
    this.#element = this.leaf.element;
    this.#definitionMax = getMaxDefinitionLevel(schemaPath);
    this.#offset = Number(column.dictionary_page_offset || column.data_page_offset);
    this.#end = this.#offset + Number(column.total_compressed_size);
    const pathInSchema = column.path_in_schema;
    this.#decoder = {
      ...column,
      pathInSchema,
      schemaPath,
      element: withRawDecimals(this.#element),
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
    if (taken < rows) throw new Error(`the column ${this.#path} is cut short`);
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

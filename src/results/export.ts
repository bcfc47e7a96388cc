import { stringify } from "../json/raw-json.js";
import { conditionIn, meets } from "../recipe/task-fields.js";
import { runNamed } from "../runs/names.js";
import { type ExportQuery, TRAINING_FORMATS } from "../schemas/inspection.js";
import type { ResultRow } from "../schemas/row.js";
import { isTerminal } from "../schemas/states.js";
import { inTurn } from "../scope/in-turn.js";
import { isAmong } from "../scoring/reasons.js";
import type { Run } from "../store/runs.js";
import type { Store } from "../store/store.js";
import { CALL_FORMATS, lineOf } from "./call-exports.js";
import { CSV_HEADER, csvLine } from "./csv.js";
import { predictions } from "./predictions.js";
import { fieldOfResult, rowOf } from "./rows.js";

const CHUNK_LENGTH = 64 * 1024;

/** The rollouts of a run as they stood when it began, made only as fast as they are read. */
export async function* exportRun(
  live: Store,
  name: string,
  query: ExportQuery,
): AsyncGenerator<string | Uint8Array> {
  const store = live.snapshot();
  try {
    const { format } = query;
    const run = runNamed(store, name);
    const rows = chosenRows(store, run, query);
    const alone = (row: ResultRow): ResultRow[] => [row];
    if (format === "parquet") yield* (await import("./parquet.js")).parquetOf(rows);
    else if (format === "csv") yield* inChunks(rows, alone, csvLine, CSV_HEADER);
    else if (format === "jsonl") yield* inChunks(rows, alone, (row) => `${stringify(row)}\n`);
    else if (format === "swe-bench") yield* inChunks(rows, (row) => predictions(store, run, row), lineOf);
    else yield* inChunks(rows, (row) => CALL_FORMATS[format](store, run, row), lineOf);
  } finally {
    store.close();
  }
}

async function* chosenRows(
  store: Store,
  run: Run,
  { format, where = [], unfinished }: ExportQuery,
): AsyncGenerator<ResultRow> {
  const conditions = where.map(conditionIn).filter((each) => each !== undefined);
  const names = (...fields: string[]): boolean => conditions.some(([field]) => fields.includes(field));
  // What was sampled to validate, or has no score, is not trained on unless it is asked for.
  const isForTraining = isAmong(TRAINING_FORMATS, format);
  if (isForTraining && !names("is_train")) conditions.push(["is_train", "true"]);
  const needsScore = isForTraining && !names("fault", "reason");
  for await (const stored of inTurn(store.results.inTaskOrder(run.id))) {
    if (
      (unfinished || isTerminal(stored.state)) &&
      (!needsScore || stored.score !== null) &&
      meets(conditions, (field) => fieldOfResult(store, run, stored, field))
    )
      yield rowOf(store, run, stored);
  }
}

async function* inChunks<Item>(
  rows: AsyncIterable<ResultRow>,
  itemsOf: (row: ResultRow) => Iterable<Item> | AsyncIterable<Item>,
  write: (item: Item) => string,
  header = "",
): AsyncGenerator<string> {
  let chunk = header;
  for await (const row of rows) {
    for await (const item of itemsOf(row)) {
      chunk += write(item);
      if (chunk.length < CHUNK_LENGTH) continue;
      yield chunk;
      chunk = "";
    }
  }
  if (chunk) yield chunk;
}

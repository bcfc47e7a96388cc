import { setImmediate } from "node:timers/promises";
import { RawJson, stringify } from "../json/raw-json.js";
import { MODEL_REQUEST } from "../rollout/event.js";
import type { ExportQuery } from "../rollout/inspection.js";
import type { ResultRow } from "../rollout/row.js";
import { isTerminal } from "../rollout/states.js";
import { conditionIn, meets } from "../rollout/task-fields.js";
import { scoreOf } from "../rollout/verdict.js";
import { runNamed } from "../runs/names.js";
import type { Run } from "../store/runs.js";
import type { Store } from "../store/store.js";
import { asTriplets } from "../trajectory/triplets.js";
import { CSV_HEADER, csvLine } from "./csv.js";
import { fieldOfResult, rowOf } from "./rows.js";

const CHUNK_LENGTH = 64 * 1024;
const ROWS_BETWEEN_PAUSES = 200;

/** One line for each model call that has token ids. What the infrastructure spoiled is no lesson, and is left out. */
function* tripletLines(store: Store, row: ResultRow): Generator<string> {
  const { rollout_id, index, sample } = row;
  const reward = scoreOf(row);
  if (reward === null) return;
  for (const { data } of asTriplets(() => store.events.of(rollout_id, MODEL_REQUEST))) {
    if (!data.get("prompt_token_ids", 0) || !data.get("response_token_ids", 0)) continue;
    const line = {
      ...{ rollout_id, index, sample, reward },
      prompt_token_ids: data.get("prompt_token_ids"),
      response_token_ids: data.get("response_token_ids"),
      response_log_probs: data.get("response_log_probs"),
      server: data.get("server"),
    };
    yield `${RawJson.of(line).oneLine().text}\n`;
  }
}

/** The rollouts of a run as they stood when it began, made only as fast as they are read. */
export async function* exportRun(
  live: Store,
  name: string,
  query: ExportQuery,
): AsyncGenerator<string | Uint8Array> {
  const store = live.snapshot();
  try {
    const { format } = query;
    const rows = chosenRows(store, runNamed(store, name), query);
    if (format === "parquet") return yield* (await import("./parquet.js")).parquetOf(rows);
    const linesOf = {
      jsonl: (row: ResultRow) => [`${stringify(row)}\n`],
      csv: (row: ResultRow) => [csvLine(row)],
      triplets: (row: ResultRow) => tripletLines(store, row),
    }[format];
    yield* inChunks(rows, linesOf, format === "csv" ? CSV_HEADER : "");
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
  // What was sampled to validate is not trained on, unless it is asked for.
  if (format === "triplets" && !conditions.some(([field]) => field === "is_train"))
    conditions.push(["is_train", "true"]);
  let count = 0;
  for (const stored of store.results.inTaskOrder(run.id)) {
    if (
      (unfinished || isTerminal(stored.state)) &&
      meets(conditions, (field) => fieldOfResult(store, run, stored, field))
    )
      yield rowOf(store, run, stored);
    // A fast reader would otherwise have the gateway to itself.
    if (++count % ROWS_BETWEEN_PAUSES === 0) await setImmediate();
  }
}

async function* inChunks(
  rows: AsyncIterable<ResultRow>,
  linesOf: (row: ResultRow) => Iterable<string>,
  header: string,
): AsyncGenerator<string> {
  let chunk = header;
  for await (const row of rows) {
    for (const line of linesOf(row)) {
      chunk += line;
      if (chunk.length < CHUNK_LENGTH) continue;
      yield chunk;
      chunk = "";
    }
  }
  if (chunk) yield chunk;
}

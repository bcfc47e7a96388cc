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
import { fieldOfResult, rowOf } from "./rows.js";

const CHUNK_LENGTH = 64 * 1024;
const ROWS_BETWEEN_PAUSES = 200;
const ROW_COLUMNS = ["index", "sample", "rollout_id", "tries", "state", "fault", "reward"] as const;
const OUTCOME_COLUMNS = [
  "cause",
  "exit_code",
  "signal",
  "leftovers",
  "clean",
  "duration_ms",
  "cpu_ms",
  "peak_memory_bytes",
] as const;
const LAST_COLUMNS = [
  "calls",
  "prompt_tokens",
  "completion_tokens",
  "error",
  "input",
  "output",
  "reason",
  "rewards",
  "cost",
] as const;

/** A spreadsheet would run text that starts like a formula, so such text gets an apostrophe first. */
function cell(value: unknown): string {
  const text = typeof value === "object" && value !== null ? stringify(value) : value;
  if (typeof text !== "string") return String(text ?? "");
  const inert = /^(\s*[=+\-@＝＋－＠]|[\t\r\n])/.test(text) ? `'${text}` : text;
  return /[",;\t\r\n]/.test(inert) ? `"${inert.replaceAll('"', '""')}"` : inert;
}

function csvLine(row: ResultRow): string {
  const values = [
    ...ROW_COLUMNS.map((column) => row[column]),
    ...OUTCOME_COLUMNS.map((column) => row.outcome?.[column]),
    ...LAST_COLUMNS.map((column) => row[column]),
  ];
  return `${values.map(cell).join(",")}\r\n`;
}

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
export async function* exportRun(live: Store, name: string, query: ExportQuery): AsyncGenerator<string> {
  const store = live.snapshot();
  try {
    yield* exportFrom(store, runNamed(store, name), query);
  } finally {
    store.close();
  }
}

async function* exportFrom(
  store: Store,
  run: Run,
  { format, where = [], unfinished }: ExportQuery,
): AsyncGenerator<string> {
  const linesOf = {
    jsonl: (row: ResultRow) => [`${stringify(row)}\n`],
    csv: (row: ResultRow) => [csvLine(row)],
    triplets: (row: ResultRow) => tripletLines(store, row),
  }[format];
  const conditions = where.flatMap((text) => [conditionIn(text)]).filter((each) => each !== undefined);
  // What was sampled to validate is not trained on, unless it is asked for.
  if (format === "triplets" && !conditions.some(([field]) => field === "is_train"))
    conditions.push(["is_train", "true"]);
  let chunk =
    format === "csv" ? `${[...ROW_COLUMNS, ...OUTCOME_COLUMNS, ...LAST_COLUMNS].join(",")}\r\n` : "";
  let rows = 0;
  for (const stored of store.results.inTaskOrder(run.id)) {
    const row = rowOf(store, run, stored);
    const isWanted =
      (unfinished || isTerminal(row.state)) &&
      meets(conditions, (field) => fieldOfResult(store, stored, () => row, field));
    for (const line of isWanted ? linesOf(row) : []) {
      chunk += line;
      if (chunk.length < CHUNK_LENGTH) continue;
      yield chunk;
      chunk = "";
    }
    // A fast reader would otherwise have the gateway to itself.
    if (++rows % ROWS_BETWEEN_PAUSES === 0) await setImmediate();
  }
  if (chunk) yield chunk;
}

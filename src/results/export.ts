import { setImmediate } from "node:timers/promises";
import { RawJson, stringify } from "../json/raw-json.js";
import { MODEL_REQUEST } from "../rollout/event.js";
import type { ExportQuery } from "../rollout/inspection.js";
import { isTerminal } from "../rollout/states.js";
import type { Store } from "../store/store.js";
import { asTriplets } from "../trajectory/triplets.js";
import { type ResultRow, resultsOf } from "./results.js";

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
const LAST_COLUMNS = ["calls", "prompt_tokens", "completion_tokens", "error", "input", "output"] as const;

/** A spreadsheet would run text that starts like a formula, so such text gets an apostrophe first. */
function cell(value: unknown): string {
  const text = value instanceof RawJson ? value.text : value;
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
function* tripletLines(
  store: Store,
  { rollout_id, index, sample, reward, fault }: ResultRow,
): Generator<string> {
  if (fault === "infrastructure") return;
  for (const { data } of asTriplets(() => store.events.of(rollout_id, MODEL_REQUEST))) {
    if (!data.get("prompt_token_ids", 0) || !data.get("response_token_ids", 0)) continue;
    const line = {
      ...{ rollout_id, index, sample, reward: reward ?? (fault === "agent" ? 0 : null) },
      prompt_token_ids: data.get("prompt_token_ids"),
      response_token_ids: data.get("response_token_ids"),
      response_log_probs: data.get("response_log_probs"),
      server: data.get("server"),
    };
    yield `${RawJson.of(line).oneLine().text}\n`;
  }
}

/** A run puts these in its reports. A controller cannot know them. */
function withUsage(store: Store, row: ResultRow): ResultRow {
  if ("calls" in row) return row;
  const { calls, prompt_tokens, completion_tokens } = store.events.evidence(row.rollout_id);
  return calls > 0 ? { ...row, calls, prompt_tokens, completion_tokens } : row;
}

/** The finished rollouts of a run, made only as fast as they are read. */
export async function* exportRun(
  store: Store,
  run: number,
  format: ExportQuery["format"],
): AsyncGenerator<string> {
  const linesOf = {
    jsonl: (row: ResultRow) => [`${stringify({ ...row, input: row.input.oneLine() })}\n`],
    csv: (row: ResultRow) => [csvLine(row)],
    triplets: (row: ResultRow) => tripletLines(store, row),
  }[format];
  let chunk =
    format === "csv" ? `${[...ROW_COLUMNS, ...OUTCOME_COLUMNS, ...LAST_COLUMNS].join(",")}\r\n` : "";
  let rows = 0;
  for (const { row } of resultsOf(store, run)) {
    for (const line of isTerminal(row.state) ? linesOf(withUsage(store, row)) : []) {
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

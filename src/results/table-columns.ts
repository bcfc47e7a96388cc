import { stringify } from "../json/raw-json.js";
import type { ResultRow } from "../schemas/row.js";

export interface Column {
  name: string;
  type: "INT64" | "DOUBLE" | "BOOLEAN" | "STRING";
  /** A task, or named rewards, as JSON text. */
  valueOf(row: ResultRow): string | number | boolean | null;
}

const OF_ROW_FIRST = {
  index: "INT64",
  sample: "INT64",
  rollout_id: "STRING",
  tries: "INT64",
  state: "STRING",
  fault: "STRING",
  reward: "DOUBLE",
} as const;
const OF_OUTCOME = {
  cause: "STRING",
  exit_code: "INT64",
  signal: "STRING",
  leftovers: "INT64",
  clean: "BOOLEAN",
  duration_ms: "DOUBLE",
  cpu_ms: "DOUBLE",
  peak_memory_bytes: "DOUBLE",
} as const;
const OF_ROW_LAST = {
  calls: "INT64",
  prompt_tokens: "INT64",
  completion_tokens: "INT64",
  error: "STRING",
  input: "STRING",
  output: "STRING",
  reason: "STRING",
  rewards: "STRING",
  cost: "DOUBLE",
  score: "DOUBLE",
  cost_is: "STRING",
  cached_tokens: "INT64",
  cache_write_tokens: "INT64",
  task_name: "STRING",
  check_tail: "STRING",
} as const;

const columnsOf = (
  types: Record<string, Column["type"]>,
  part: (row: ResultRow) => object | null,
): Column[] =>
  Object.entries(types).map(([name, type]) => ({
    name,
    type,
    valueOf(row) {
      const value = Reflect.get(part(row) ?? {}, name) ?? null;
      return typeof value === "object" && value !== null ? stringify(value) : value;
    },
  }));

/** A row as a line of a table. */
export const COLUMNS: readonly Column[] = [
  ...columnsOf(OF_ROW_FIRST, (row) => row),
  ...columnsOf(OF_OUTCOME, (row) => row.outcome),
  ...columnsOf(OF_ROW_LAST, (row) => row),
];

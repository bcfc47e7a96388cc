import { RawJson } from "../rollout/raw-json.js";
import type { Fault, Report } from "../rollout/report.js";
import type { State } from "../rollout/states.js";
import type { Store } from "../store/store.js";
import type { OutcomeJson } from "../tree/outcome.js";

/** The last try of one task and sample, as a line of `--out` gives it. Write it with `stringify`. */
export interface ResultRow {
  index: number;
  sample: number;
  rollout_id: string;
  tries: number;
  input: RawJson;
  state: State;
  error: string | null;
  fault: Fault | null;
  reward: number | null;
  outcome: OutcomeJson | null;
  output: string;
  stdout_file: string | null;
  stderr_file: string | null;
  /** Such as `calls`, `stop_reason`, `workdir` and `warnings`, where they apply. */
  [detail: string]: unknown;
}

export interface Result {
  row: ResultRow;
  /** Undefined if the rollout has not ended. */
  report: Report | undefined;
}

interface StoredResult extends Pick<ResultRow, "sample" | "tries" | "state" | "reward"> {
  task_index: number;
  id: string;
  input: string;
  report: string | null;
}

const NEXT_RESULT = `
  SELECT task_index, sample, try AS tries, id, state, reward, report,
    ifnull(whole_tasks.input, payloads.input) AS input
  FROM rollouts INDEXED BY rollouts_by_task
    JOIN payloads ON payloads.rollout = seq
    LEFT JOIN whole_tasks ON whole_tasks.rollout = seq
    LEFT JOIN reports ON reports.rollout = seq
  WHERE run = ? AND task_index IS NOT NULL AND (task_index, sample) > (?, ?) AND NOT is_retried
  ORDER BY task_index, sample LIMIT 1`;

/** A run's results in task order, read one at a time. */
export function* resultsOf(store: Store, runId: number): Generator<Result> {
  let stored = store.database.get<StoredResult>(NEXT_RESULT, runId, -1, 0);
  for (; stored; stored = store.database.get(NEXT_RESULT, runId, stored.task_index, stored.sample)) {
    const report: Report | undefined = stored.report === null ? undefined : JSON.parse(stored.report);
    const row: ResultRow = {
      index: stored.task_index,
      sample: stored.sample,
      rollout_id: stored.id,
      tries: stored.tries,
      input: new RawJson(stored.input).finite(),
      state: stored.state,
      error: report?.error ?? null,
      fault: report?.fault ?? null,
      reward: stored.reward,
      outcome: report?.outcome ?? null,
      output: report?.stdout_tail ?? "",
      stdout_file: report?.stdout_file ?? null,
      stderr_file: report?.stderr_file ?? null,
    };
    yield { row: { ...row, ...report?.details, ...row }, report };
  }
}

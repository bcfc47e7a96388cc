import { RawJson } from "../json/raw-json.js";
import type { Fault, Report } from "../rollout/report.js";
import type { State } from "../rollout/states.js";
import { GATEWAY_RUN } from "../store/rows.js";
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
  seq: number;
  task_index: number;
  id: string;
  input: string;
  report: string | null;
}

const next = (access: string, rest: string): string => `
  SELECT seq, ifnull(task_index, seq - 1) AS task_index, ifnull(sample, 0) AS sample, ifnull(try, 1) AS tries, id, state, reward, report,
    ifnull(whole_tasks.input, payloads.input) AS input
  FROM rollouts ${access}
    JOIN payloads ON payloads.rollout = seq
    LEFT JOIN whole_tasks ON whole_tasks.rollout = seq
    LEFT JOIN reports ON reports.rollout = seq
  WHERE run = @run AND ${rest} LIMIT 1`;
const NEXT_TASK = next(
  "INDEXED BY rollouts_by_task",
  "task_index IS NOT NULL AND (task_index, sample) > (@task_index, @sample) AND NOT is_retried ORDER BY rollouts.task_index, rollouts.sample",
);
const NEXT_CREATED = next("NOT INDEXED", "seq > @seq ORDER BY seq");

/** A run's results in task order, read one at a time. The gateway's are numbered as they were created. */
export function* resultsOf(store: Store, runId: number): Generator<Result> {
  const after = ({
    seq,
    task_index,
    sample,
  }: Pick<StoredResult, "seq" | "task_index" | "sample">): StoredResult | undefined =>
    store.database.get(runId === GATEWAY_RUN ? NEXT_CREATED : NEXT_TASK, {
      run: runId,
      seq,
      task_index,
      sample,
    });
  for (let stored = after({ seq: 0, task_index: -1, sample: 0 }); stored; stored = after(stored)) {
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
    yield { row: Object.assign(row, report?.details, { ...row }), report };
  }
}

import { RawJson } from "../json/raw-json.js";
import { fieldOf } from "../recipe/placeholders.js";
import type { ResultRow } from "../schemas/row.js";
import { isAmong } from "../scoring/reasons.js";
import { usageIn } from "../scoring/usage.js";
import { reportFrom } from "../store/endings.js";
import type { StoredResult, StoredScore } from "../store/results.js";
import type { Run } from "../store/runs.js";
import type { Store } from "../store/store.js";
import { costOf } from "./cost.js";
import { nameOfTask } from "./names.js";

export function rowOf(store: Store, run: Run, stored: StoredResult): ResultRow {
  const report = stored.report === null ? undefined : reportFrom({ ...stored, report: stored.report });
  const row: ResultRow = {
    index: stored.task_index,
    task_name: nameOfTask(run, stored.input),
    sample: stored.sample,
    rollout_id: stored.id,
    tries: stored.tries,
    input: new RawJson(stored.input).finite().oneLine(),
    state: stored.state,
    error: report?.error ?? null,
    fault: stored.fault,
    reason: stored.reason,
    score: stored.score,
    reward: stored.reward,
    rewards: report?.rewards ?? null,
    outcome: report?.outcome ?? null,
    output: report?.stdout_tail ?? "",
    stdout_file: report?.stdout_file ?? null,
    stderr_file: report?.stderr_file ?? null,
  };
  for (const [name, value] of Object.entries(report?.details ?? {})) if (!(name in row)) row[name] = value;
  // A rollout that was lost, or ended by a patch, has none of these in its report.
  if (report && run.is_served && !("calls" in row)) {
    const evidence = store.activities.evidence(stored.id);
    if (evidence.calls > 0) Object.assign(row, { calls: evidence.calls, ...usageIn(evidence) });
  }
  if (report && run.rules.price) {
    const activity = store.activities.of(stored.id);
    // The caps are charged a guess for each call that came back with no count.
    const isShort = activity.charged.tokens > activity.prompt_tokens + activity.completion_tokens;
    Object.assign(row, costOf(run.rules.price, activity, { isShort }));
  }
  return row;
}

const STORED_FIELDS = ["sample", "state", "fault", "reason", "score", "reward"] as const;

/**
 * What `--where` and `--by` name: a part of the verdict, such as `state` or `reward`; or else a field of the task;
 * or else another member of the row, such as `outcome.cause`. `input.` before a field says that it is the task's.
 */
export function fieldOfResult(
  store: Store,
  run: Run,
  stored: StoredScore,
  field: string,
): RawJson | undefined {
  const [first = "", ...rest] = field.split(".");
  if (isAmong(STORED_FIELDS, field)) return RawJson.of(stored[field]);
  if (field === "index") return RawJson.of(stored.task_index);
  if (field === "is_train") return RawJson.of(stored.is_train === 1);
  const task = new RawJson(stored.input);
  const ofTask =
    fieldOf(task, field) ?? (first === "input" ? fieldOf(task, rest.join(".") || ".") : undefined);
  if (ofTask || first === "input") return ofTask;
  const result = store.results.of(stored.id);
  const own =
    first === "metadata"
      ? store.rollouts.get(stored.id)?.metadata
      : result && rowOf(store, run, result)[first];
  return own === undefined ? undefined : RawJson.of(own).get(...rest);
}

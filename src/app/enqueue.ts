import type { RawJson } from "../json/raw-json.js";
import type { Fault } from "../rollout/report.js";
import { CONFIG_DEFAULT } from "../rollout/rollout.js";
import { keepWholeTask, wholeTaskOf, withoutFields } from "../runs/hidden-fields.js";
import type { Placement } from "../store/rollouts.js";
import type { RunContext, RunSettings } from "./settings.js";
import type { TaskSpool } from "./task-spool.js";

/** Bounds on one write, which holds its tasks in memory and keeps other processes waiting. */
const WRITE_ROLLOUTS_MAX = 500;
const WRITE_LENGTH_MAX = 4 * 1024 * 1024;

export const isWorthRepeating = (fault: Fault | "" | null, settings: RunSettings): boolean =>
  fault === "infrastructure" || (fault === "agent" && settings.retriesAgentFaults);

/** Queues each task and sample that has no rollout yet, or whose last try is worth repeating. */
export async function enqueueTasks(context: RunContext, spool: TaskSpool): Promise<void> {
  let pending: { task: RawJson; taskIndex: number; sample: number }[] = [];
  let length = 0;
  const flush = (): Promise<void> =>
    context.store.write(() => {
      for (const { task, taskIndex, sample } of pending) enqueueIfDue(context, task, taskIndex, sample);
      pending = [];
      length = 0;
    });

  let taskIndex = 0;
  for (const task of spool.tasks()) {
    for (let sample = 0; sample < context.settings.samples; sample++) {
      pending.push({ task, taskIndex, sample });
      length += task.text.length;
      if (pending.length >= WRITE_ROLLOUTS_MAX || length >= WRITE_LENGTH_MAX) await flush();
    }
    taskIndex++;
  }
  await flush();
}

/** Queues the next try of a rollout, and returns its id. Only inside a write. */
export function enqueueRetry(context: RunContext, id: string): string | undefined {
  const { store } = context;
  const sql = "SELECT run, task_index AS taskIndex, sample, try + 1 AS try FROM rollouts WHERE id = ?";
  const placement = store.database.get<Placement>(sql, id);
  const task = wholeTaskOf(store, id) ?? store.rollouts.get(id)?.input;
  return placement && task && enqueue(context, task, placement);
}

function enqueueIfDue(context: RunContext, task: RawJson, taskIndex: number, sample: number): void {
  const run = context.run.id;
  const last = context.store.database.get<{ try: number; fault: Fault | "" }>(
    "SELECT try, fault FROM rollouts WHERE run = ? AND task_index = ? AND sample = ? ORDER BY try DESC LIMIT 1",
    run,
    taskIndex,
    sample,
  );
  if (last && !isWorthRepeating(last.fault, context.settings)) return;
  enqueue(context, task, { run, taskIndex, sample, try: (last?.try ?? 0) + 1 });
}

function enqueue({ store, settings }: RunContext, task: RawJson, placement: Placement): string {
  const input = withoutFields(task, settings.hiddenFields);
  const timeout_seconds = Math.ceil((settings.limits.timeoutMs ?? 0) / 1000);
  const config =
    timeout_seconds === CONFIG_DEFAULT.timeout_seconds ? null : { ...CONFIG_DEFAULT, timeout_seconds };
  const is_train = settings.model?.isTraining ?? false;
  const { rollout_id } = store.rollouts.createInRun({ input, config, is_train }, placement);
  if (input !== task) keepWholeTask(store, rollout_id, task);
  return rollout_id;
}

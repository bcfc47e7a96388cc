import { BadInputError } from "../errors/bad-input.js";
import { isBudgetSpent } from "../schemas/model.js";
import type { Stop } from "../schemas/run.js";
import type { State } from "../schemas/states.js";
import type { Run } from "../store/runs.js";
import type { Store } from "../store/store.js";

const CANCELLED_AT_ONCE = 500;

const hasAny = (store: Store, run: Run, state: State): boolean =>
  store.rollouts.ids([state], 1, run.id).length > 0;

/** Why a run launches nothing more. A spent budget stops no rollout that is under way. */
export function stopOf(store: Store, run: Run): Stop | null {
  const tokenBudget = run.rules.token_budget;
  if (run.stop || tokenBudget === undefined) return run.stop;
  const isSpent =
    isBudgetSpent(store.modelTallies.of(run.id), { tokenBudget }) && hasAny(store, run, "queuing");
  return isSpent ? { reason: "token_budget", message: "its token budget is spent" } : null;
}

/** Nothing is running, and nothing will be until it is resumed or given more tasks. */
export function isDone(store: Store, run: Run): boolean {
  if (hasAny(store, run, "running")) return false;
  return stopOf(store, run) !== null || (run.queued >= run.total && !hasAny(store, run, "queuing"));
}

/** The tasks with these indexes, or the whole run. With `sample`, only that sample of those tasks. */
export async function cancelRun(
  store: Store,
  run: Run,
  tasks?: readonly number[],
  sample?: number,
): Promise<void> {
  if (sample !== undefined && (!tasks || sample >= run.samples))
    throw new BadInputError(
      `${tasks ? `The run "${run.name}" has no sample ${sample}` : "A sample needs its task"}. Nothing was cancelled.`,
    );
  const missing = tasks?.find((index) => index * run.samples >= run.queued);
  if (missing !== undefined)
    throw new BadInputError(`The run "${run.name}" has no task ${missing}. Nothing was cancelled.`);
  const cancel = (ids: readonly string[]): number => ids.map((id) => store.rollouts.cancel(id)).length;
  if (tasks) {
    const idsOf = (index: number): string[] =>
      store.tries.ofTask(run.id, index).filter((_, each) => each === (sample ?? each));
    await Promise.all(tasks.map((index) => store.write(() => cancel(idsOf(index)))));
    return;
  }
  const oldest = (state: State, limit: number): string[] => store.rollouts.ids([state], limit, run.id);
  const cancelSome = (): boolean => {
    if (cancel(oldest("queuing", CANCELLED_AT_ONCE)) === CANCELLED_AT_ONCE) return true;
    store.runs.stop(run.id, { reason: "cancelled", message: "it was cancelled" });
    cancel(oldest("running", Number.MAX_SAFE_INTEGER));
    return false;
  };
  if (!isDone(store, run) || hasAny(store, run, "queuing")) while (await store.write(cancelSome));
}

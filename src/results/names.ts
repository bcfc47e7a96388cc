import { BadInputError, NotFoundError } from "../errors/bad-input.js";
import { runNamed } from "../runs/names.js";
import type { Lookup } from "../schemas/inspection.js";
import { QUEUE_NAME } from "../schemas/run.js";
import type { Run } from "../store/runs.js";
import type { Store } from "../store/store.js";

const MATCHES_SHOWN_MAX = 4;
/** `19`, or `gsm8k-1/19` in that run; `19.2` is the sample numbered 2. */
const TASK_REFERENCE = /^(?:(?<run>.+)\/)?(?<index>\d{1,7})(?:\.(?<sample>\d{1,6}))?$/s;

/** The named run; or else the gateway's queue while it is served and in use, or else the newest run. */
export function chosenRun(store: Store, name: string | undefined): Run {
  if (name !== undefined) return runNamed(store, name);
  const queue = runNamed(store, QUEUE_NAME);
  const isQueueInUse = Object.values(store.rollouts.counts()).some(Boolean) && store.runs.isLive(queue);
  return isQueueInUse ? queue : (store.runs.newest() ?? queue);
}

/** The rollout that a user means: by its whole id, by its task's number, or by a unique start of its id. */
export function rolloutMeant(store: Store, reference: string, { run: runName, exact }: Lookup = {}): string {
  if (store.rollouts.head(reference)) return reference;
  if (exact)
    throw new NotFoundError(`There is no rollout "${reference}". It may have been deleted or pruned.`);
  const task = TASK_REFERENCE.exec(reference)?.groups;
  const run = task && chosenRun(store, task.run ?? runName);
  if (task && run && run.total > 0) {
    const id = store.tries.ofTask(run.id, Number(task.index))[Number(task.sample ?? 0)];
    if (id !== undefined) return id;
    throw new NotFoundError(
      `The run "${run.name}" has no task ${task.index}${task.sample ? ` with a sample ${task.sample}` : ""}.`,
    );
  }
  const ids = reference ? store.listing.idsStartingWith(reference, MATCHES_SHOWN_MAX) : [];
  const [first] = ids;
  if (first === undefined) throw new NotFoundError(`No rollout's id starts with "${reference}".`);
  if (ids.length === 1) return first;
  throw new BadInputError(
    `"${reference}" is the start of several ids, such as ${ids.join(", ")}. Give more of it.`,
  );
}

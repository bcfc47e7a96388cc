import { BadInputError, NotFoundError } from "../errors/bad-input.js";
import { RawJson } from "../json/raw-json.js";
import { taskNameOf } from "../recipe/task-name.js";
import { runNamed } from "../runs/names.js";
import type { Lookup } from "../schemas/inspection.js";
import { QUEUE_NAME } from "../schemas/run.js";
import { eachInTurn } from "../scope/in-turn.js";
import type { Run } from "../store/runs.js";
import type { Store } from "../store/store.js";

const MATCHES_SHOWN_MAX = 4;
const TASK_NUMBER = /^\d{1,7}$/;
/** As ids are printed. Looking for a name reads the whole run, so these are taken for ids first. */
const SHORT_ID = /^[\da-f]{8,}$/;

export const nameOfTask = (run: Run | undefined, input: string): string | null =>
  taskNameOf(new RawJson(input), run?.rules.task_name);

export const noSuchRollout = (id: string): Error =>
  new NotFoundError(`There is no rollout "${id}". It may have been deleted or pruned.`);

/** The named run; or else the gateway's queue while it is served and in use, or else the newest run. */
export function chosenRun(store: Store, name: string | undefined): Run {
  if (name !== undefined) return runNamed(store, name);
  const queue = runNamed(store, QUEUE_NAME);
  const isQueueInUse = Object.values(store.rollouts.counts()).some(Boolean) && store.runs.isLive(queue);
  return isQueueInUse ? queue : (store.runs.newest() ?? queue);
}

/** The index of the task that has this number, or else this name. */
export async function taskMeant(store: Store, run: Run, reference: string): Promise<number | undefined> {
  if (TASK_NUMBER.test(reference) && Number(reference) * run.samples < run.total) return Number(reference);
  const indexes = new Set<number>();
  await eachInTurn(
    run.total > 0 ? store.results.scoresInTaskOrder(run.id) : [],
    ({ task_index, sample, input }) => {
      if (sample === 0 && nameOfTask(run, input) === reference) indexes.add(task_index);
    },
  );
  if (indexes.size <= 1) return [...indexes][0];
  const some = [...indexes].slice(0, MATCHES_SHOWN_MAX).join(", ");
  throw new BadInputError(`Several tasks are called "${reference}", such as ${some}. Give one's number.`);
}

/** The rollout that a user means: by its whole id, by its task, or by a unique start of its id. */
export async function rolloutMeant(
  store: Store,
  reference: string,
  { run, exact }: Lookup = {},
): Promise<string> {
  if (store.rollouts.head(reference)) return reference;
  if (exact) throw noSuchRollout(reference);
  const ids = reference ? store.listing.idsStartingWith(reference, MATCHES_SHOWN_MAX) : [];
  const [first] = ids;
  const chosen = chosenRun(store, run);
  const ofTask = first && SHORT_ID.test(reference) ? undefined : await ofTaskMeant(store, chosen, reference);
  if (ofTask) return ofTask;
  if (chosen.total > 0 && /^\d{1,7}(\.\d+)?$/.test(reference))
    throw new NotFoundError(
      `The run "${chosen.name}" has no task ${reference.replace(".", " with a sample ")}.`,
    );
  if (first === undefined) {
    const nor = chosen.total > 0 ? `, and no task of "${chosen.name}" is called that` : "";
    throw new NotFoundError(`No rollout's id starts with "${reference}"${nor}.`);
  }
  if (ids.length === 1) return first;
  throw new BadInputError(
    `"${reference}" is the start of several ids, such as ${ids.join(", ")}. Give more of it.`,
  );
}

/** `TASK`, `TASK.SAMPLE`, or either after `RUN/`. A name may itself hold dots and slashes. */
async function ofTaskMeant(store: Store, chosen: Run, reference: string): Promise<string | undefined> {
  const readings: [Run, string][] = [[chosen, reference]];
  for (const { index } of reference.matchAll(/\//g)) {
    const run = store.runs.named(reference.slice(0, index));
    if (run) readings.unshift([run, reference.slice(index + 1)]);
  }
  for (const [run, task] of readings) {
    const [, stem = "", sample] = /^(.+)\.(\d{1,6})$/s.exec(task) ?? [];
    const meanings = [[task, "0"], ...(sample ? [[stem, sample]] : [])];
    for (const [name = "", number] of TASK_NUMBER.test(stem) ? meanings.reverse() : meanings) {
      const index = await taskMeant(store, run, name);
      const id = index === undefined ? undefined : store.tries.ofTask(run.id, index)[Number(number)];
      if (id) return id;
    }
  }
  return undefined;
}

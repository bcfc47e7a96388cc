import { BadInputError } from "../errors/bad-input.js";
import type { RawJson } from "../json/raw-json.js";
import { objectionOf } from "../recipe/task-fields.js";
import { ROLLOUTS_MAX } from "../schemas/run.js";
import type { Run } from "../store/runs.js";
import type { Store } from "../store/store.js";
import { counted } from "../wording/figures.js";
import { runNamed } from "./names.js";

/** Bounds on one write, which keeps other processes waiting. */
const WRITE_ROLLOUTS_MAX = 500;
const WRITE_LENGTH_MAX = 4 * 1024 * 1024;

/** The version that the run's next calls will get. */
export const policyVersionOf = (store: Store, { rules: { model } }: Run): number =>
  model?.url === undefined
    ? store.models.currentVersion(model?.name)
    : store.models.policyVersion({ version: 0 });

export function requireRoom(rollouts: number): void {
  if (rollouts <= ROLLOUTS_MAX) return;
  throw new BadInputError(
    `A run may have ${counted(ROLLOUTS_MAX, "rollout")}, tasks times samples. Split the tasks among several runs. Nothing was run.`,
  );
}

/** Throws unless the tasks can stand from that index on: each suits the recipe, and none replaces another. */
function requireFitting(store: Store, run: Run, firstIndex: number, tasks: readonly RawJson[]): void {
  const known = Math.floor(run.queued / run.samples);
  if (firstIndex > known)
    throw new BadInputError(
      `The run "${run.name}" has ${counted(known, "task")}, so the next has the index ${known}.`,
    );
  // What has ended makes room, so that a trainer's stream of tasks can be endless.
  requireRoom((firstIndex + tasks.length) * run.samples - store.endings.lastPosition(run.id));
  const objection = objectionOf(run.recipe.settings);
  tasks.forEach((task, offset) => {
    const index = firstIndex + offset;
    const stored = index <= known ? store.tries.inputOfTask(run.id, index) : undefined;
    if (stored !== undefined && stored !== task.oneLine().text) {
      throw new BadInputError(
        `A run called "${run.name}" exists, and its task ${index} is another. ` +
          "Choose another name or, to add tasks, POST them to the run's /tasks.",
      );
    }
    const problem = objection(task);
    if (problem !== undefined) throw new BadInputError(`Task ${index} ${problem}.`);
  });
}

/** Makes the tasks' places the run's own. Only inside a write; `queueTasks` must follow. */
export function reserve(store: Store, run: Run, firstIndex: number, tasks: readonly RawJson[]): void {
  requireFitting(store, run, firstIndex, tasks);
  store.runs.setTotal(run.id, (firstIndex + tasks.length) * run.samples);
}

/** Queues every sample of these tasks that is not queued yet, so it is safe to repeat. */
export async function queueTasks(
  store: Store,
  name: string,
  firstIndex: number,
  tasks: readonly RawJson[],
  model_url?: string,
): Promise<void> {
  const queueSome = (): boolean => {
    const run = runNamed(store, name);
    const inputs: RawJson[] = [];
    for (let length = 0; inputs.length < WRITE_ROLLOUTS_MAX && length < WRITE_LENGTH_MAX; ) {
      const task = tasks[Math.floor((run.queued + inputs.length) / run.samples) - firstIndex];
      if (!task) break;
      inputs.push(task.oneLine());
      length += task.text.length;
    }
    const step = run.rules.job === undefined ? null : (run.rules.step ?? policyVersionOf(store, run));
    store.tries.addFirst(run, inputs, { step, model_url });
    store.runs.setQueued(run.id, run.queued + inputs.length);
    return inputs.length > 0 && run.queued + inputs.length < (firstIndex + tasks.length) * run.samples;
  };
  while (tasks.length > 0 && (await store.database.writeMany(queueSome)));
}

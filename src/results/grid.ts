import { withPlainLetters } from "../json/escapes.js";
import type { Grid } from "../schemas/evaluation.js";
import { INPUT_PREVIEW_LENGTH } from "../store/listing.js";
import type { Run } from "../store/runs.js";
import type { Store } from "../store/store.js";

const TASKS_MAX = 100;
const CELLS_MAX = 64;
/** A page of tasks with many samples is shorter, so that it is as quick. */
const ROLLOUTS_READ_MAX = 5000;

/** One page of a run's tasks, each with its samples. */
export function gridOf(store: Store, run: Run, first: number): Grid {
  const grid: Grid = { run: run.name, samples: run.samples, tasks: [], next: null };
  let [read, sum, scored] = [0, 0, 0];
  for (const stored of store.results.scoresInTaskOrder(run.id, first)) {
    const { id, task_index: index, state, reason, score } = stored;
    let task = grid.tasks.at(-1);
    if (task?.index !== index) {
      if (grid.tasks.length === TASKS_MAX || read >= ROLLOUTS_READ_MAX) return { ...grid, next: index };
      task = {
        index,
        input_preview: withPlainLetters(stored.input.slice(0, INPUT_PREVIEW_LENGTH)),
        mean: null,
        cells: [],
      };
      grid.tasks.push(task);
      [sum, scored] = [0, 0];
    }
    read++;
    if (task.cells.length < CELLS_MAX) task.cells.push({ id, state, score, reason });
    if (score === null) continue;
    sum += score;
    task.mean = sum / ++scored;
  }
  return grid;
}

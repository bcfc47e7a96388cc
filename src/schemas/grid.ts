// How rollouts make a grid of tasks by samples, for a gateway and for a saved page alike.
import type { State } from "./states.js";

export const TASK_FILTERS = ["sometimes", "never", "always"] as const;
export const CELLS_MAX = 64;
const TASKS_MAX = 100;
/** A page of tasks with many samples is shorter, so that it is as quick. */
const ROLLOUTS_READ_MAX = 5000;

export interface Cell {
  id: string;
  state: State;
  score: number | null;
  reason: string | null;
}

export interface GridTask {
  index: number;
  task_name: string | null;
  input_preview: string;
  /** These three are over all its samples, and null if none has a score. */
  mean: number | null;
  best: Cell | null;
  worst: Cell | null;
  /** Its first samples. */
  cells: Cell[];
}

/** A page may be short, or empty, and still have a next one. */
export interface Grid {
  run: string;
  samples: number;
  tasks: GridTask[];
  /** The `first` of the next page. */
  next: number | null;
}

type TaskFilter = (typeof TASK_FILTERS)[number];

/** A task passes `sometimes` if its samples' scores differ, or are partial. */
function passesOf({ best, worst }: GridTask): TaskFilter | undefined {
  if (!best || !worst) return undefined;
  return (best.score ?? 0) <= 0 ? "never" : (worst.score ?? 0) >= 1 ? "always" : "sometimes";
}

/** One page, from rollouts that come in task order. */
export function gridPage<Row extends Cell & { task_index: number }>(
  rows: Iterable<Row>,
  describe: (row: Row) => Pick<GridTask, "task_name" | "input_preview">,
  passes: TaskFilter | undefined,
): Pick<Grid, "tasks" | "next"> {
  const tasks: GridTask[] = [];
  let [read, sum, scored] = [0, 0, 0];
  const dropUnwanted = (last = tasks.at(-1)): unknown =>
    last && passes && passesOf(last) !== passes && tasks.pop();
  let task: GridTask | undefined;
  for (const row of rows) {
    const { id, task_index: index, state, reason, score } = row;
    if (task?.index !== index) {
      dropUnwanted();
      if (tasks.length === TASKS_MAX || read >= ROLLOUTS_READ_MAX) return { tasks, next: index };
      task = { index, ...describe(row), mean: null, best: null, worst: null, cells: [] };
      tasks.push(task);
      [sum, scored] = [0, 0];
    }
    read++;
    const cell = { id, state, score, reason };
    if (task.cells.length < CELLS_MAX) task.cells.push(cell);
    if (score === null) continue;
    sum += score;
    task.mean = sum / ++scored;
    if (score > (task.best?.score ?? -Infinity)) task.best = cell;
    if (score <= (task.worst?.score ?? Infinity)) task.worst = cell;
  }
  dropUnwanted();
  return { tasks, next: null };
}

// What `reins report`, `reins compare` and the dashboard's grid are asked, and answer.
import * as z from "zod";
import { lenient } from "./fields.js";
import { TASK_FILTERS } from "./grid.js";
import type { FullSummary, RunStatus, RunSummary, Score } from "./summary.js";

const field = z.string().min(1).max(1000).optional();

export const reportQuerySchema = z.object({
  run: z.string().optional(),
  by: field.describe("A field of the task, or of the row, to give the figures for each value of"),
});
export const compareQuerySchema = z.object({
  a: z.string(),
  b: z.string(),
  on: field.describe("The field by which tasks are paired. Default: all of their input"),
});
export const gridQuerySchema = z.object({
  run: z.string().optional(),
  first: lenient(z.int().min(0)).optional().describe("The index of the first task"),
  passes: z.enum(TASK_FILTERS).optional().describe("Only the tasks that pass so often"),
});

export type ReportQuery = z.output<typeof reportQuerySchema>;
export type CompareQuery = z.output<typeof compareQuerySchema>;
export type GridQuery = z.output<typeof gridQuerySchema>;

export type GroupFigures = Score & Pick<FullSummary, "total" | "rewards" | "truncated" | "refused">;

export interface RunReport extends FullSummary, Pick<RunStatus, "recipe" | "rules"> {
  /** The file or folder of its tasks, where it was started. */
  source: string | null;
  /** With `by`: the figures for each value. Rollouts that lack the field are under `(none)`. */
  groups?: Record<string, GroupFigures>;
}

/** One task's scores in one run. */
export interface TaskSide {
  index: number;
  mean: number;
  scored: number;
  /** Its best rollout if the task did better in this run, and otherwise its worst. Regrades show the same sample. */
  rollout_id: string;
}

export type ComparedRun = RunSummary & Pick<FullSummary, "usage">;

export interface Comparison {
  /** Each whole run. */
  a: ComparedRun;
  b: ComparedRun;
  /** Scored in both. Every figure below is over these, and each counts once however many samples it has. */
  tasks: number;
  only_in_a: number;
  only_in_b: number;
  mean_a: number;
  mean_b: number;
  /** B minus A. */
  difference: number;
  /** These three are of a paired t-test, and null with one task. The interval is 95%. */
  standard_error: number | null;
  confidence_interval: [low: number, high: number] | null;
  p_value: number | null;
  could_be_noise: boolean;
  /** How many tasks scored higher in B, and how many lower. */
  better: number;
  worse: number;
  /** Of each kind, those that changed most. */
  changed: {
    task_name: string | null;
    input_preview: string;
    difference: number;
    a: TaskSide;
    b: TaskSide;
  }[];
  /** Between the two recipes and rules. A script's values are digests. */
  differences: { name: string; is_file: boolean; a: unknown; b: unknown }[];
}

import * as z from "zod";
import { conditionIn } from "../recipe/task-fields.js";
import type { CallEvidence } from "../scoring/calls.js";
import type { Fault, StepEvidence } from "../scoring/evidence.js";
import type { Reason } from "../scoring/reasons.js";
import type { ReportDetails } from "../scoring/report.js";
import type { OutcomeJson } from "../tree/outcome.js";
import { CAUSES } from "../tree/outcome.js";
import type { CancelResult, ControllerStatus } from "./claim.js";
import type { Diff } from "./diff.js";
import type { CompareQuery, Comparison, ReportQuery, RunReport } from "./evaluation.js";
import { lenient, lenientBoolean } from "./fields.js";
import type { JobSummary } from "./job.js";
import type { LogName } from "./logs.js";
import { STATES, type State } from "./states.js";
import type { StepPage } from "./steps.js";
import type { FullSummary, RunStatus, RunSummary } from "./summary.js";

export const SORTS = ["newest", "oldest", "longest", "lowest-reward", "highest-reward"] as const;
export const TRAINING_FORMATS = ["triplets", "trajectories", "messages"] as const;
export const EXPORT_FORMATS = ["jsonl", "csv", "parquet", ...TRAINING_FORMATS, "atif", "swe-bench"] as const;

const count = lenient(z.int().min(0));
const run = z
  .string()
  .optional()
  .describe("A run's name, or `queue` for the gateway's. Default: the current one");

export const overviewQuerySchema = z.object({
  run,
  runs: count.optional().describe("How many of the newest runs to list, besides those going on. Default 100"),
  window: count.optional().describe("Seconds of history to plot. Default: all"),
});
export const listQuerySchema = z.object({
  run,
  state: z.enum(STATES).optional(),
  cause: z
    .enum([...CAUSES, "none"])
    .optional()
    .describe("`none` is for those that ended with no cause reported"),
  reason: z.string().optional(),
  pattern: z.string().optional().describe("Only those of one group in the summary's last_lines"),
  task: z.string().max(1000).optional().describe("Only those of the task with this number or name"),
  interrupted: lenientBoolean
    .optional()
    .describe("Only those that a resume would repeat, or only the others"),
  step: count.optional().describe("Only those of this step of the run's training job"),
  replaced: lenientBoolean
    .optional()
    .describe("The tries that a later one replaced, in place of the last tries"),
  unconfirmed: lenientBoolean.optional().describe("Only those whose cleanup was not confirmed"),
  search: z
    .string()
    .max(1000)
    .optional()
    .describe("The start of an id, or text in the input, the error or the end of a log"),
  sort: z.enum(SORTS).optional(),
  limit: lenient(z.int().min(1).max(1000)).optional(),
  cursor: z
    .string()
    .regex(/^(-?[\d.]+(e[-+]?\d+)?|none):\d+$/)
    .optional(),
});
export const lookupQuerySchema = z.object({
  run: run.describe("The run in which a task's number or name is looked up"),
  exact: lenientBoolean.optional().describe("Only a whole id will do"),
});
export const offsetQuerySchema = lookupQuerySchema.extend({ offset: lenient(z.int()).default(0) });
export const exportQuerySchema = z.object({
  run,
  format: z.enum(EXPORT_FORMATS).default("jsonl"),
  where: z
    .array(z.string().refine(conditionIn, "Use FIELD=VALUE"))
    .optional()
    .describe("Each is FIELD=VALUE"),
  unfinished: lenientBoolean.optional().describe("Also the rows of rollouts that have not ended"),
});
export const pruneRequestSchema = z.object({
  run,
  older_than_seconds: z.number().min(0),
  unconfirmed: z.boolean().default(false).describe("Also those whose cleanup was never confirmed"),
  unfinished: z.boolean().optional().describe("Also runs that could be resumed"),
  dry_run: z.boolean().default(false),
});

export type OverviewQuery = z.output<typeof overviewQuerySchema>;
export type ListQuery = z.output<typeof listQuerySchema>;
export type Lookup = z.output<typeof lookupQuerySchema>;
export type ExportQuery = z.output<typeof exportQuerySchema>;
export type PruneRequest = z.output<typeof pruneRequestSchema>;

export interface TimelinePoint {
  start: number;
  succeeded: number;
  failed: number;
  mean_score: number | null;
  mean_duration_ms: number | null;
}

export interface Failure {
  id: string;
  run: string;
  error: string | null;
  /** These three are null once its trainer has deleted it. */
  index: number | null;
  task_name: string | null;
  last_line: string | null;
  finished_at: number;
}

export interface RunDetail extends FullSummary, Pick<RunStatus, "recipe" | "rules"> {
  step_seconds: number;
  timeline: TimelinePoint[];
  failures: Failure[];
}

export interface Overview {
  now: number;
  /** Live ones first, then the newest. */
  runs: RunSummary[];
  has_older_runs: boolean;
  /** Of a job's runs, `runs` has only the latest and those that are going on. */
  jobs: JobSummary[];
  selected: RunDetail | null;
  /** In any run: how many, and the latest. */
  unconfirmed: { count: number; latest: Failure[] };
  controllers: ControllerStatus[];
  proxy: { paused: boolean; reason: string | null; inflight: number | null };
}

export interface RolloutSummary {
  id: string;
  run: string;
  index: number | null;
  task_name: string | null;
  sample: number | null;
  try: number | null;
  state: State;
  /** The state, for people. `interrupted` was stopped or lost along with Reins. */
  status: State | "stopping" | "interrupted" | "unconfirmed" | "replaced";
  /** While it runs, if its recipe has scripts. */
  stage: string | null;
  /** A later try stands in its place, so it is in none of its run's figures. */
  is_replaced: boolean;
  is_cancelling: boolean;
  is_unconfirmed: boolean;
  cause: string | null;
  fault: Fault | null;
  reason: Reason | null;
  error: string | null;
  /** For a failure or a reward of 0: the line of its output that best tells why. */
  last_line: string | null;
  reward: number | null;
  score: number | null;
  duration_ms: number | null;
  /** Its duration, or the time so far while it runs. */
  elapsed_ms: number | null;
  leftovers: number;
  controller: string | null;
  created_at: number;
  started_at: number | null;
  finished_at: number | null;
  /** The start of its JSON text. */
  input_preview: string;
}

/** A page may be short, or empty, and still have a cursor: one request only searches for so long. */
export interface RolloutPage {
  items: RolloutSummary[];
  cursor: string | null;
}

export interface RolloutDetail extends RolloutSummary {
  /** JSON text, so that no reader rounds it. */
  input: string;
  is_input_truncated: boolean;
  outcome: OutcomeJson | null;
  stopped: { pid: number; name: string }[];
  details: ReportDetails;
  rewards: Record<string, number> | null;
  /** The agent's own failure, where its outcome does not tell it. */
  failure: StepEvidence["failure"];
  /** Every try of its task and sample, in order. */
  tries: string[];
  activity: CallEvidence;
  logs: LogName[];
}

export interface LogChunk {
  id: string;
  base64: string;
  offset: number;
  next_offset: number;
  /** The file is on another host, or was removed. This is the end that the report kept. */
  is_tail: boolean;
  /** Nothing more will follow, unless its run is resumed. */
  is_complete: boolean;
}

export interface Pruned {
  runs: string[];
  rollouts: number;
  log_bytes: number;
  /** Runs that were old enough, and why each stays. */
  kept: { run: string; reason: string }[];
}

/** Looking and steering, on a state folder or through a gateway. A rollout is named by its id, a unique start of that, or its task's number or name. */
export interface Inspection {
  overview(query: OverviewQuery): Promise<Overview>;
  list(query: ListQuery): Promise<RolloutPage>;
  detail(id: string, lookup?: Lookup): Promise<RolloutDetail>;
  /** A negative offset counts from the end. */
  log(id: string, name: LogName, offset: number, lookup?: Lookup): Promise<LogChunk>;
  /** Its conversation, a page at a time. An empty page is the end so far. */
  steps(id: string, offset: number, lookup?: Lookup): Promise<StepPage>;
  diff(id: string): Promise<Diff>;
  report(query: ReportQuery): Promise<RunReport>;
  compare(query: CompareQuery): Promise<Comparison>;
  /** Takes a whole id. */
  cancel(id: string): Promise<CancelResult>;
  export(query: ExportQuery): Promise<AsyncIterable<string | Uint8Array>>;
  prune(request: PruneRequest): Promise<Pruned>;
}

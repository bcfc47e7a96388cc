import type { RawJson } from "../json/raw-json.js";
import type { Fault } from "../scoring/evidence.js";
import type { Reason } from "../scoring/reasons.js";
import type { OutcomeJson } from "../tree/outcome.js";
import type { State } from "./states.js";

/** The last try of one task and sample, as a line of `--out` gives it. Write it with `stringify`. */
export interface ResultRow {
  index: number;
  task_name: string | null;
  sample: number;
  rollout_id: string;
  tries: number;
  input: RawJson;
  state: State;
  error: string | null;
  fault: Fault | null;
  reason: Reason | null;
  /** What it adds to the mean. Null if it has no score. */
  score: number | null;
  reward: number | null;
  rewards: Record<string, number> | null;
  outcome: OutcomeJson | null;
  output: string;
  stdout_file: string | null;
  stderr_file: string | null;
  /** Such as `calls`, `stop_reason`, `workdir` and `warnings`, where they apply. */
  [detail: string]: unknown;
}

export interface ResultPage {
  rows: ResultRow[];
  next_after: number;
  done: boolean;
}

/** With what a trainer's loop would otherwise have to ask for after each page. */
export interface TrainersPage extends ResultPage {
  /** The version that the run's next calls will get. */
  policy_version: number;
}

// A run's figures, as `results/summary.ts` computes them. Everything else only formats these.

import type { Description } from "../recipe/description.js";
import type { Rules } from "../recipe/rules.js";
import type { CallEvidence } from "../scoring/calls.js";
import type { Usage as Tokens } from "../scoring/usage.js";
import type { Measure } from "../scoring/verdict.js";
import type { Stop } from "./run.js";
import type { State } from "./states.js";

export interface Score {
  measure: Measure;
  /** Null if nothing was scored. */
  mean: number | null;
  /** Clustered by task. Null with fewer than two. */
  standard_error: number | null;
  /** The rollouts in the mean, and how many tasks they are of. */
  scored: number;
  tasks: number;
  /** Rollouts that ended with no score. */
  left_out: number;
  mean_with_left_out_as_zero: number | null;
  /** All over the same tasks. Empty unless tasks were sampled more than once. */
  pass_at: { k: number; chance: number }[];
}

/** Times are seconds since the epoch. A rollout that was tried again counts once, as its last try. */
export interface RunSummary extends Score, Record<State, number> {
  name: string;
  /** `idle` is a queue with nothing to do. `interrupted` is anything that stopped with work left. */
  status: "running" | "idle" | "finished" | "interrupted";
  /** A process is working on it, or serving it. */
  is_live: boolean;
  created_at: number | null;
  agent: string | null;
  model: string | null;
  /** The run whose saved outputs it scores again. */
  regrades: string | null;
  stop: Stop | null;
  /** Why no controller takes its rollouts. */
  waiting: string | null;
  /** How the fetching of its next images is going. */
  fetching: string | null;
  total: number;
  agent_faults: number;
  infrastructure_faults: number;
  /** Stopped or lost with their controller, or left running by one that was killed. */
  interrupted: number;
  /** Those of them whose state is `failed`. */
  cut_short: number;
  /** Zeros from a check that timed out, was killed or could not run. */
  check_faults: number;
  /** Succeeded with no reward, and so count as 0 beside those that have one. */
  unrewarded: number;
  /** Earlier tries, which no other figure counts. */
  replaced: number;
  /** The mean, if it is of rewards. */
  mean_reward: number | null;
  mean_duration_ms: number | null;
  leftovers: number;
  /** Of late, pauses apart. Null unless it is live. */
  per_second: number | null;
  seconds_left: number | null;
}

/** Failures, or zeros, whose last lines are alike. */
export interface Group {
  /** Null for rollouts that succeeded and scored 0. */
  reason: string | null;
  /** What lists them, as a `pattern` in a list's query. */
  pattern: string;
  count: number;
  example: {
    id: string;
    index: number | null;
    task_name: string | null;
    error: string | null;
    line: string;
    tail: string;
  } | null;
}

/** Both are null without a price. */
export interface Cost {
  cost: number | null;
  /** How the figure stands to the bill, at the prices that were given. */
  cost_is: "exact" | "at_least" | "at_most" | "about" | null;
}

/** Over every try, since each was paid for. */
export interface Usage extends Tokens, Cost {
  calls: number;
  failed_calls: number;
  judge_calls: number;
  /** Reins's own, which are in the cost and in no other figure. */
  control_calls: number;
  mean_latency_ms: number | null;
}

/** Over the rollouts in the mean. */
export type Training = CallEvidence["merging"] & {
  sequences: number;
  /** Tasks whose samples all scored the same. */
  tasks_without_signal: number;
};

export interface FullSummary extends RunSummary {
  causes: { cause: string; count: number }[];
  reasons: { reason: string; fault: string; count: number }[];
  /** The largest first. */
  last_lines: Group[];
  warnings: { warning: string; count: number }[];
  /** Each named reward, over the rollouts in the mean. One that lacks it counts as 0. */
  rewards: Record<string, { mean: number; count: number }>;
  /** Rollouts with an answer that stopped at its limit of tokens, and with one that the model declined. */
  truncated: number;
  refused: number;
  unconfirmed: number;
  usage: Usage;
  /** Null unless it was sampled for training. */
  training: Training | null;
}

export interface RunStatus {
  name: string;
  recipe: Description & { name: string | null; digest: string | null };
  rules: Rules;
  summary: FullSummary;
  /** Pass it as `after`, to wait until a rollout has started or ended. */
  version: number;
  /** Nothing is running, and nothing will be until it is resumed or given more tasks. */
  done: boolean;
}

/** Whether `--resume` would run anything. */
export const isResumable = ({ status, infrastructure_faults }: RunSummary): boolean =>
  status !== "finished" || infrastructure_faults > 0;

/** For people, an interrupted rollout has neither finished nor failed. */
export const failedIn = ({ failed, cut_short }: RunSummary): number => failed - cut_short;
export const finishedIn = (run: RunSummary): number => run.succeeded + failedIn(run);

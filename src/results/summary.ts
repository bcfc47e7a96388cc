import { reasonOf } from "../rollout/report.js";
import { type Estimate, Estimator } from "./estimate.js";
import type { Result } from "./results.js";

const FAILURES_SHOWN_MAX = 3;
const WARNING_KINDS_MAX = 5;

export interface Summary {
  total: number;
  succeeded: number;
  agentFaults: number;
  infrastructureFaults: number;
  unfinished: number;
  /** Rollouts that took more than one try. */
  retried: number;
  /** `not started` stands for those that failed before their agent was tried. */
  causes: Map<string, number>;
  /** Undefined if no rollout has a reward. */
  reward: Estimate | undefined;
  success: Estimate | undefined;
  /** Succeeded, with no reward. */
  unrewarded: number;
  leftovers: number;
  /** Rollouts whose cleanup was not confirmed. */
  unclean: number;
  /** How many rollouts gave each. */
  warnings: Map<string, number>;
  /** The first few, each for another reason. */
  failures: Result[];
  /** If nothing scored above or below 0, the first whose check printed anything: a broken check looks like that. */
  suspectCheck: Result | undefined;
}

/** Takes results in task order, and holds one task's at a time. */
export function summarize(results: Iterable<Result>, samples: number): Summary {
  const summary: Summary = {
    total: 0,
    succeeded: 0,
    agentFaults: 0,
    infrastructureFaults: 0,
    unfinished: 0,
    retried: 0,
    causes: new Map(),
    reward: undefined,
    success: undefined,
    unrewarded: 0,
    leftovers: 0,
    unclean: 0,
    warnings: new Map(),
    failures: [],
    suspectCheck: undefined,
  };
  const [reward, success] = [new Estimator(samples), new Estimator(samples)];
  let hasRewards = false;
  let areAllZero = true;
  let suspectCheck: Result | undefined;
  let task = { index: 0, rewards: [] as number[], successes: [] as number[] };
  const closeTask = (): void => {
    reward.addTask(task.rewards);
    success.addTask(task.successes);
  };

  for (const result of results) {
    const { index, state, fault, reward: earned } = result.row;
    count(summary, result);
    if (index !== task.index) {
      closeTask();
      task = { index, rewards: [], successes: [] };
    }
    if (state !== "succeeded" && fault !== "agent") continue;
    hasRewards ||= earned !== null;
    areAllZero &&= !earned;
    if (state === "succeeded" && result.row.check_tail) suspectCheck ??= result;
    task.successes.push(Number(state === "succeeded"));
    if (earned !== null || fault === "agent") task.rewards.push(earned ?? 0);
  }
  closeTask();
  return {
    ...summary,
    reward: hasRewards ? reward.estimate : undefined,
    success: success.estimate,
    suspectCheck: areAllZero ? suspectCheck : undefined,
  };
}

function count(summary: Summary, result: Result): void {
  const { state, fault, outcome, error, tries, reward, warnings } = result.row;
  summary.total++;
  if (state === "succeeded") summary.succeeded++;
  else if (state !== "failed") return void summary.unfinished++;
  else if (fault === "agent") summary.agentFaults++;
  else summary.infrastructureFaults++;

  increment(summary.causes, outcome?.cause ?? "not started");
  summary.retried += Number(tries > 1);
  summary.unrewarded += Number(state === "succeeded" && reward === null);
  summary.leftovers += outcome?.leftovers ?? 0;
  summary.unclean += Number(outcome?.clean === false);
  for (const warning of Array.isArray(warnings) ? warnings : []) {
    const isListed = summary.warnings.has(warning) || summary.warnings.size < WARNING_KINDS_MAX;
    increment(summary.warnings, isListed ? warning : "another warning, which is in its result");
  }
  const { failures } = summary;
  if (state !== "failed" || failures.length >= FAILURES_SHOWN_MAX) return;
  if (failures.every(({ row }) => reasonOf(row.error) !== reasonOf(error))) failures.push(result);
}

function increment(counts: Map<string, number>, key: string): void {
  counts.set(key, (counts.get(key) ?? 0) + 1);
}

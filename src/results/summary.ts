// The one place where a run's figures are computed. It reads only sums, so its cost does not grow with the run.

import { agentOf } from "../recipe/description.js";
import { whyWaiting } from "../runs/recipes.js";
import { stopOf } from "../runs/stopping.js";
import { isTerminal, type State } from "../schemas/states.js";
import type { FullSummary, Group, RunSummary, Training, Usage } from "../schemas/summary.js";
import { explainingTail, lastLineOf } from "../scoring/last-line.js";
import { CHECK_FAILURES, CUT_SHORT, isAmong } from "../scoring/reasons.js";
import { usageIn } from "../scoring/usage.js";
import { GATEWAY_RUN } from "../store/rows.js";
import type { Run } from "../store/runs.js";
import type { Remark } from "../store/scores.js";
import type { Store } from "../store/store.js";
import type { Tally } from "../store/sums.js";
import { costOf } from "./cost.js";
import { estimate } from "./estimate.js";
import { nameOfTask } from "./names.js";
import { paceOf } from "./pace.js";

const GROUPS_MAX = 10;
const NAMED_REWARDS_MAX = 100;

const countOf = (tallies: readonly Tally[], isWanted: (tally: Tally) => unknown): number =>
  tallies.reduce((sum, tally) => sum + (isWanted(tally) ? tally.count : 0), 0);

export function summaryOf(store: Store, run: Run, everyTry = store.sums.tallies(run.id)): RunSummary {
  const tallies = everyTry.filter(({ is_retried }) => !is_retried);
  const count = (isWanted: (tally: Tally) => unknown): number => countOf(tallies, isWanted);
  const inState = (wanted: State): number => count(({ state }) => state === wanted);
  const states = {
    queuing: inState("queuing"),
    running: inState("running"),
    succeeded: inState("succeeded"),
    failed: inState("failed"),
  };
  const isQueue = run.id === GATEWAY_RUN;
  const total = Math.max(
    run.total,
    count(() => true),
  );
  const left = states.queuing + states.running + run.total - run.queued;
  const stop = stopOf(store, run);
  // A finished run is not asked about: each probe opens a lock file, and old runs pile up.
  const is_live = (isQueue || states.running > 0 || (left > 0 && !stop)) && store.runs.isLive(run);
  const cutShort = count(({ reason }) => isAmong(CUT_SHORT, reason));
  // Resuming a run repeats what was cut short. Nothing repeats the queue's.
  const hasWorkLeft = left > 0 || (!isQueue && cutShort > 0);
  const score = estimate({
    groups: store.scores.groups(run.id),
    measure: run.measure,
    leftOut: count(({ fault }) => fault === "infrastructure"),
    samples: run.samples,
  });
  const sum = (part: "durations" | "duration_ms_sum"): number =>
    tallies.reduce((all, tally) => all + tally[part], 0);
  const mean_duration_ms = sum("durations") > 0 ? sum("duration_ms_sum") / sum("durations") : null;
  const successes = tallies.filter(({ state, fault }) => state === "succeeded" && !fault);
  return {
    name: run.name,
    status: is_live ? (left > 0 ? "running" : "idle") : hasWorkLeft ? "interrupted" : "finished",
    is_live,
    created_at: isQueue ? null : run.created_at,
    agent: agentOf(run.recipe) ?? run.recipe.name,
    model: run.rules.model?.name ?? null,
    regrades: run.regrades === null ? null : (store.runs.get(run.regrades)?.name ?? null),
    stop,
    waiting: is_live && run.is_served && states.queuing > 0 && !stop ? whyWaiting(store, run) : null,
    fetching: is_live && states.queuing > 0 && !stop ? run.fetching : null,
    total,
    ...states,
    ...score,
    mean_reward: score.measure === "reward" ? score.mean : null,
    agent_faults: count(({ state, fault }) => state === "failed" && fault !== "infrastructure"),
    infrastructure_faults: score.left_out,
    interrupted: cutShort + (is_live || run.is_served ? 0 : states.running),
    cut_short: cutShort,
    check_faults: count(({ fault, reason }) => fault === "agent" && isAmong(CHECK_FAILURES, reason)),
    unrewarded:
      score.measure === "reward" ? successes.reduce((sum, each) => sum + each.count - each.rewards, 0) : 0,
    replaced: countOf(everyTry, ({ is_retried }) => is_retried),
    mean_duration_ms,
    leftovers: tallies.reduce((sum, { leftovers }) => sum + leftovers, 0),
    ...(is_live ? paceOf(store, run, mean_duration_ms ?? 0, left) : { per_second: null, seconds_left: null }),
  };
}

export function fullSummaryOf(store: Store, run: Run): FullSummary {
  const everyTry = store.sums.tallies(run.id);
  const ended = everyTry.filter(({ is_retried, state }) => !is_retried && isTerminal(state));
  const summary = summaryOf(store, run, everyTry);
  const remarks = store.scores.remarks.bind(store.scores, run.id);
  const answers = (kind: string): number =>
    remarks("answers", 2).find(({ text }) => text === kind)?.count ?? 0;
  const named = remarks("reward", NAMED_REWARDS_MAX).sort((a, b) => (a.text < b.text ? -1 : 1));
  return {
    ...summary,
    causes: mergedBy(ended, ({ cause }) => ({ cause })),
    reasons: mergedBy(
      ended.filter(({ reason }) => reason),
      ({ reason, fault }) => ({ reason, fault }),
    ),
    last_lines: remarks("line", GROUPS_MAX).map((remark) => groupOf(store, run, remark)),
    warnings: remarks("warning", GROUPS_MAX).map(({ text, count }) => ({ warning: text, count })),
    rewards: Object.fromEntries(
      named.map(({ text, sum, count }) => [text, { mean: sum / summary.scored, count }]),
    ),
    truncated: answers("truncated"),
    refused: answers("refused"),
    unconfirmed: store.sums.unconfirmedIn(run.id),
    usage: usageOf(store, run),
    training: trainingOf(remarks("training", GROUPS_MAX), run),
  };
}

/** The largest first. */
function mergedBy<Key extends object>(
  tallies: readonly Tally[],
  keyOf: (tally: Tally) => Key,
): (Key & { count: number })[] {
  const merged = new Map<string, Key & { count: number }>();
  for (const tally of tallies) {
    const key = keyOf(tally);
    const text = JSON.stringify(key);
    merged.set(text, { ...key, count: (merged.get(text)?.count ?? 0) + tally.count });
  }
  return [...merged.values()].sort((a, b) => b.count - a.count);
}

function groupOf(store: Store, run: Run, remark: Remark): Group {
  const first = store.scores.exampleOf(run.id, remark);
  const report = first && store.endings.reportOf(first.id);
  const example = report && {
    ...first,
    task_name: nameOfTask(run, store.results.of(first.id)?.input ?? "null"),
    error: report.error,
    line: lastLineOf(report) ?? "",
    tail: explainingTail(report),
  };
  return {
    reason: remark.reason || null,
    pattern: remark.text,
    count: remark.count,
    example: example ?? null,
  };
}

export function usageOf(store: Store, { id, rules: { price } }: Run): Usage {
  const tally = store.modelTallies.of(id);
  const { calls, failed_calls, latency_ms_sum, judge_calls, control_calls } = tally;
  const billed = {
    ...tally,
    // A control call is cut off before its count comes, and is nearly all prompt.
    prompt_tokens: tally.prompt_tokens + tally.control_prompt_tokens + tally.control_unreported_tokens,
    completion_tokens: tally.completion_tokens + tally.control_completion_tokens,
  };
  const gaps = {
    isShort: tally.unreported_tokens > 0 || judge_calls > 0,
    isGuessed: tally.control_unreported_tokens > 0,
  };
  return {
    ...{ calls, failed_calls, ...usageIn(tally), judge_calls, control_calls },
    mean_latency_ms: calls > 0 ? latency_ms_sum / calls : null,
    ...(price ? costOf(price, billed, gaps) : { cost: null, cost_is: null }),
  };
}

function trainingOf(remarks: readonly Remark[], { rules }: Run): Training | null {
  const sumOf = (name: string): number => remarks.find(({ text }) => text === name)?.sum ?? 0;
  const [samples, merged] = [sumOf("samples"), sumOf("merged")];
  if (samples === 0 && !rules.train) return null;
  return {
    samples,
    merged,
    sequences: samples - merged,
    broke_in_answer: sumOf("broke_in_answer"),
    broke_in_history: sumOf("broke_in_history"),
    tasks_without_signal: sumOf("uniform"),
  };
}

// What a run does about each ending: try again, go on, or give up.

import { placeholdersIn } from "../recipe/placeholders.js";
import type { TaskNeeds } from "../recipe/recipe.js";
import type { Stop } from "../schemas/run.js";
import type { Fault } from "../scoring/evidence.js";
import { CHECK_FAILURES, isAmong, REASON_WORDS } from "../scoring/reasons.js";
import type { Report } from "../scoring/report.js";
import type { RolloutHead } from "../store/rows.js";
import type { Run } from "../store/runs.js";
import type { Store } from "../store/store.js";
import { stopIfNoAgentCalls } from "./no-calls.js";

const MAX_FAULTS_DEFAULT = 20;
/** Reins itself cut these short, so they are repeated without using up a retry. */
const LOSSES = ["controller_lost", "gateway_lost", "gateway_slow", "shutdown", "reins_stalled"] as const;
/** An agent that takes its controller down with it must not go round for ever. */
const LOSSES_MAX = 3;
/** These are about the program, where others are about one task or one moment. */
const PROGRAM_ERRORS = ["ENOENT", "EACCES", "ENOEXEC", "ENOTDIR", "EISDIR"];
const REQUEUED_AT_ONCE = 500;

const isWorthRepeating = (fault: Fault | "" | null, { rules }: Run): boolean =>
  fault === "infrastructure" || (fault === "agent" && rules.retry_failed === true);

/** Only inside the write that ended the rollout. */
export function afterEnding(store: Store, run: Run, head: RolloutHead, report: Report): void {
  // The queue's rollouts are a trainer's to repeat.
  if (head.task_index === null) return;
  if (!run.stop && !head.is_cancelling) repeatOrStop(store, run, head, report);
  stopIfNoAgentCalls(store, run, report);
}

function repeatOrStop(store: Store, run: Run, head: RolloutHead, report: Report): void {
  const { retries_used, losses } = report.fault ? store.tries.soFar(head) : { retries_used: 0, losses: 0 };
  if (isAmong(LOSSES, report.reason) && losses < LOSSES_MAX) {
    store.tries.addNext(head, { retries_used, losses: losses + 1 });
    return;
  }
  const isSuspect = report.fault === "infrastructure" || isAmong(CHECK_FAILURES, report.reason);
  // One task's image says nothing of the others.
  const streak = isSuspect ? run.fault_streak + Number(report.reason !== "image_failed") : 0;
  if (streak !== run.fault_streak) store.runs.setFaultStreak(run.id, streak);
  const stop = reasonToGiveUp(run, report, streak);
  if (stop) store.runs.stop(run.id, stop);
  else if (isWorthRepeating(report.fault, run) && retries_used < (run.rules.retries ?? 0))
    store.tries.addNext(head, { retries_used: retries_used + 1, losses });
}

function reasonToGiveUp(
  { recipe, rules }: Run,
  { details, error, fault, reason }: Report,
  streak: number,
): Stop | undefined {
  if (reason === "grader_changed") return { reason: "recipe_changed", message: String(error) };
  if (reason === "no_token_ids") return { reason, message: String(error) };
  // A program that each task names for itself can be missing for one task alone.
  const [program = ""] = (recipe.settings as TaskNeeds).command ?? [];
  if (PROGRAM_ERRORS.includes(String(details.spawn_error)) && placeholdersIn(program).length === 0)
    return {
      reason: "cannot_start",
      message: String(error).replace(`${REASON_WORDS.agent_not_started}: `, ""),
    };
  const { max_faults = MAX_FAULTS_DEFAULT } = rules;
  if (max_faults === 0 || streak < max_faults) return undefined;
  return fault === "infrastructure"
    ? { reason: "faults", message: `${streak} infrastructure faults in a row (the last: ${error})` }
    : { reason: "check_faults", message: `${streak} checks in a row gave no reward (the last: ${error})` };
}

/** Queues a fresh try of every task and sample whose last one is worth repeating. */
export async function repeatFaults(store: Store, run: Run): Promise<void> {
  // What fails while this goes on has had its try.
  const position = store.endings.lastPosition(run.id);
  for (let after: number | undefined = 0; after !== undefined; ) {
    const from: number = after;
    after = await store.write(() => {
      const failed = store.tries.failed(run.id, from, position, REQUEUED_AT_ONCE);
      for (const head of failed.filter(({ fault }) => isWorthRepeating(fault, run)))
        store.tries.addNext(head, { retries_used: 0, losses: 0 });
      return failed.length < REQUEUED_AT_ONCE ? undefined : failed.at(-1)?.seq;
    });
  }
}

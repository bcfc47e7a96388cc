// Who could have changed the result? If it is the agent, the rollout counts. If not, it has no score.
import type { Cause } from "../tree/outcome.js";
import { modelFaultOf, refusalOf } from "./call-faults.js";
import type { CallEvidence } from "./calls.js";
import {
  type ControllerReport,
  type DeclaredEnding,
  type Evidence,
  type Fault,
  isDeclared,
  noEvidence,
  type RewardFile,
} from "./evidence.js";
import type { InfrastructureFault, Reason } from "./reasons.js";

export interface Verdict {
  state: "succeeded" | "failed";
  fault: Fault | null;
  reason: Reason | null;
  reward: number | null;
  rewards: Record<string, number> | null;
  /** What the rollout adds to its run's mean. Null if it does not count. */
  score: number | null;
}

/** `success` until a rollout of the run is rewarded or trained on: the mean is then the share that succeeded. */
export type Measure = "reward" | "success";

type Rewards = Pick<Verdict, "reward" | "rewards">;

/** What a shell answers for a command that it cannot run or find. The last is `cmd`'s. */
const COULD_NOT_RUN = [126, 127, 9009];
/** A shell gives 128 plus the signal that killed its command. */
const isSignalStatus = (code: number): boolean => code > 128 && code <= 128 + 31;

const NOT_ITS_OWN: Partial<Record<Cause, InfrastructureFault>> = {
  cancelled: "cancelled",
  shutdown: "shutdown",
  lost: "agent_lost",
  "spawn-failed": "agent_not_started",
};
const FAILURE_BY_CAUSE: Partial<Record<Cause, Reason>> = {
  signal: "agent_signal",
  timeout: "agent_timeout",
  memory: "agent_memory",
  processes: "agent_processes",
};
const only = (reward: number | null): Rewards => ({ reward, rewards: null });

const noScore = (reason: Reason): Verdict => ({
  state: "failed",
  fault: "infrastructure",
  reason,
  ...only(null),
  score: null,
});

/** Only a success that gave nothing to grade scores 1 without a reward. */
function counted(reason: Reason | undefined, rewards: Rewards, hasWritten = false): Verdict {
  const score = rewards.reward ?? Number(!reason && !hasWritten);
  return reason
    ? { state: "failed", fault: "agent", reason, ...rewards, score }
    : { state: "succeeded", fault: null, reason: null, ...rewards, score };
}

/** Decides every rollout, under every runner. */
export function verdict(reported: ControllerReport, calls: CallEvidence): Verdict {
  if (isDeclared(reported)) return verdictOnDeclared(reported, calls);
  const spoiled = infrastructureFaultOf(reported) ?? modelFaultOf(reported, calls);
  if (spoiled) return noScore(spoiled);

  const { check, written, reward_key } = reported;
  const failure = calls.cap ?? failureOf(reported, calls);
  if (!check) return counted(failure, rewardsIn(written, reward_key) ?? only(calls.reward), written !== null);

  // Before what it wrote: `grade > "$REINS_REWARD_FILE"` leaves a blank when the agent makes it hang.
  const breakdown = breakdownOf(check);
  if (breakdown) return check.faults === "agent" ? counted(breakdown, only(0)) : noScore(breakdown);
  const rewards = rewardsIn(check.written, reward_key);
  if (rewards?.reward === null) return { ...noScore("check_broken"), rewards: rewards.rewards };
  if (rewards) return counted(failure, rewards);
  if (check.written || check.faults === "infrastructure") return noScore("check_broken");
  return counted(failure, only(Number(check.outcome.exit_code === 0)));
}

/** Why it has no score, as far as its runner can tell. There is then nothing to check. */
export function infrastructureFaultOf({
  infrastructure_fault,
  outcome,
  failure,
  is_clean,
}: Evidence): Reason | undefined {
  if (infrastructure_fault) return infrastructure_fault.reason;
  if (!outcome) return "agent_not_started";
  // An agent that is stopped for breaking its protocol has the cause of any other stop.
  const stop = failure ? undefined : NOT_ITS_OWN[outcome.cause];
  return stop ?? (is_clean ? undefined : "cleanup_unconfirmed");
}

/** The state stands, since its sender has been promised that. */
function verdictOnDeclared({ state, fault, reward, outcome }: DeclaredEnding, calls: CallEvidence): Verdict {
  const spoiled =
    fault === "infrastructure"
      ? ((outcome && NOT_ITS_OWN[outcome.cause]) ?? "agent_lost")
      : modelFaultOf({ ...noEvidence(), outcome }, calls);
  if (spoiled) return { ...noScore(spoiled), state };
  const failure = (outcome && FAILURE_BY_CAUSE[outcome.cause]) ?? "agent_failed";
  return counted(state === "failed" ? failure : undefined, only(reward ?? calls.reward));
}

function failureOf({ failure, outcome }: Evidence, calls: CallEvidence): Reason | undefined {
  const hasExitedBadly = outcome?.cause === "exit" && outcome.exit_code !== 0;
  const own = failure?.reason ?? (hasExitedBadly ? "agent_exit" : outcome && FAILURE_BY_CAUSE[outcome.cause]);
  if (!own) return undefined;
  return (own !== "agent_timeout" && refusalOf(calls)) || own;
}

export function breakdownOf({
  outcome: { cause, exit_code },
  written,
  ignores_exit,
}: NonNullable<Evidence["check"]>): Reason | undefined {
  if (cause === "timeout") return "check_timeout";
  if (cause === "memory") return "check_memory";
  if (ignores_exit && (cause === "exit" || cause === "signal"))
    return written ? undefined : "check_no_reward";
  if (cause !== "exit" || exit_code === null) return "check_killed";
  if (COULD_NOT_RUN.includes(exit_code)) return "check_not_runnable";
  return isSignalStatus(exit_code) && !rewardsIn(written, null) ? "check_killed" : undefined;
}

function rewardsIn(written: RewardFile, key: string | null): Rewards | undefined {
  if (!written || "problem" in written) return undefined;
  if ("reward" in written) return { reward: written.reward, rewards: null };
  const named = new Map(Object.entries(written.rewards));
  const [sole] = named.size === 1 && key === null ? named.values() : [];
  return { reward: named.get(key ?? "reward") ?? sole ?? null, rewards: written.rewards };
}

/** Whether success no longer measures a run that has this rollout. A trainer must not take a mere exit for a pass. */
export function needsRewards({ state, reward, rewards, score }: Verdict, isTrain: boolean): boolean {
  if (score === null) return false;
  return isTrain || reward !== null || rewards !== null || score !== Number(state === "succeeded");
}

/** The score in a run that has this measure. Beside rewards, a rollout without one scores 0. */
export const scoreIn = (measure: Measure, { reward, score }: Verdict): number | null =>
  measure === "reward" && score !== null ? (reward ?? 0) : score;

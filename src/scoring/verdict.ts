// Who could have changed the result? If it is the agent, the rollout counts. If not, it has no score.
import type { Cause } from "../tree/outcome.js";
import { modelFaultOf, refusalOf } from "./call-faults.js";
import type { CallEvidence } from "./calls.js";
import {
  type ControllerReport,
  type DeclaredEnding,
  type Evidence,
  emptyStep,
  type Fault,
  isDeclared,
  type Rewards,
  type StepEvidence,
} from "./evidence.js";
import type { InfrastructureFault, Reason } from "./reasons.js";
import { checkFailureOf, combinedRewards, lastStepOf, rewardsOf } from "./steps.js";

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

type ChosenReward = Pick<Verdict, "reward" | "rewards">;

const INFRASTRUCTURE_FAULT_BY_CAUSE: Partial<Record<Cause, InfrastructureFault>> = {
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
const only = (reward: number | null): ChosenReward => ({ reward, rewards: null });

export const noScore = (reason: Reason): Verdict => ({
  state: "failed",
  fault: "infrastructure",
  reason,
  ...only(null),
  score: null,
});

/** Only a success that gave nothing to grade scores 1 without a reward. */
function counted(reason: Reason | undefined, rewards: ChosenReward, hasWritten = false): Verdict {
  const score = rewards.reward ?? Number(!reason && !hasWritten);
  return reason
    ? { state: "failed", fault: "agent", reason, ...rewards, score }
    : { state: "succeeded", fault: null, reason: null, ...rewards, score };
}

/** Decides every rollout, under every runner. */
export function verdict(reported: ControllerReport, calls: CallEvidence): Verdict {
  if (isDeclared(reported)) return verdictOnDeclared(reported, calls);
  const last = lastStepOf(reported) ?? emptyStep();
  const unscored = infrastructureFaultOf(reported) ?? modelFaultOf(last, calls);
  if (unscored) return noScore(unscored);

  const { steps, reward_key } = reported;
  if (steps.some(({ failure }) => failure?.reason === "agent_tampered"))
    return counted("agent_tampered", only(0));
  const { check, reward_file } = last;
  const failure = calls.cap ?? failureOf(last, calls);
  // The agent's own reward is believed only if no step was checked.
  if (!steps.some((step) => step.check)) {
    const isValid = reward_file !== null && !("problem" in reward_file);
    return counted(
      failure,
      isValid ? chosen(reward_file, reward_key) : only(calls.reward),
      reward_file !== null,
    );
  }

  const checkFailure = check ? checkFailureOf(check) : undefined;
  if (check && !rewardsOf(last) && !(checkFailure && check.faults === "agent"))
    return noScore(checkFailure ?? "check_broken");
  const earned = chosen(combinedRewards(reported), reward_key);
  if (earned.reward === null) return { ...noScore("check_broken"), rewards: earned.rewards };
  return counted(checkFailure ?? failure, earned);
}

/** Why it has no score, as far as its runner can tell. There is then nothing to check. */
export function infrastructureFaultOf(evidence: Evidence): Reason | undefined {
  if (evidence.infrastructure_fault) return evidence.infrastructure_fault.reason;
  const last = lastStepOf(evidence);
  if (!last) return "agent_not_started";
  // An agent that is stopped for breaking its protocol has the cause of any other stop.
  const stop = last.failure || !last.outcome ? undefined : INFRASTRUCTURE_FAULT_BY_CAUSE[last.outcome.cause];
  return stop ?? (evidence.is_clean ? undefined : "cleanup_unconfirmed");
}

/** The state stands, since its sender has been promised that. */
function verdictOnDeclared({ state, fault, reward, outcome }: DeclaredEnding, calls: CallEvidence): Verdict {
  const unscored =
    fault === "infrastructure"
      ? ((outcome && INFRASTRUCTURE_FAULT_BY_CAUSE[outcome.cause]) ?? "agent_lost")
      : modelFaultOf({ ...emptyStep(), outcome }, calls);
  if (unscored) return { ...noScore(unscored), state };
  const failure = (outcome && FAILURE_BY_CAUSE[outcome.cause]) ?? "agent_failed";
  return counted(state === "failed" ? failure : undefined, only(reward ?? calls.reward));
}

function failureOf({ failure, outcome }: StepEvidence, calls: CallEvidence): Reason | undefined {
  const hasExitedBadly = outcome?.cause === "exit" && outcome.exit_code !== 0;
  const own = failure?.reason ?? (hasExitedBadly ? "agent_exit" : outcome && FAILURE_BY_CAUSE[outcome.cause]);
  if (!own) return undefined;
  return (own !== "agent_timeout" && refusalOf(calls)) || own;
}

function chosen(given: Rewards, key: string | null): ChosenReward {
  if ("reward" in given) return only(given.reward);
  const named = new Map(Object.entries(given.rewards));
  const [sole] = named.size === 1 && key === null ? named.values() : [];
  return { reward: named.get(key ?? "reward") ?? sole ?? null, rewards: given.rewards };
}

/** Whether success no longer measures a run that has this rollout. A trainer must not take a mere exit for a pass. */
export function needsRewards({ state, reward, rewards, score }: Verdict, isTrain: boolean): boolean {
  if (score === null) return false;
  return isTrain || reward !== null || rewards !== null || score !== Number(state === "succeeded");
}

/** The score in a run that has this measure. Beside rewards, a rollout without one scores 0. */
export const scoreIn = (measure: Measure, { reward, score }: Verdict): number | null =>
  measure === "reward" && score !== null ? (reward ?? 0) : score;

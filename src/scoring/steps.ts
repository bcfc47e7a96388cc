// What each step of a rollout earned, and what the steps earned together.
import type { CheckEvidence, Evidence, Rewards, StepEvidence } from "./evidence.js";
import type { Reason } from "./reasons.js";

/** What a shell answers for a command that it cannot run or find. The last is `cmd`'s. */
const COULD_NOT_RUN = [126, 127, 9009];
/** A shell gives 128 plus the signal that killed its command. */
const isSignalStatus = (code: number): boolean => code > 128 && code <= 128 + 31;

const wasReached = ({ outcome, failure }: StepEvidence): boolean => outcome !== null || failure !== null;

export const lastStepOf = ({ steps }: Evidence): StepEvidence | undefined => steps.findLast(wasReached);

/** How the check broke down, in a way that the agent's work could have caused. */
export function checkFailureOf({ outcome, reward_file, ignores_exit }: CheckEvidence): Reason | undefined {
  const { cause, exit_code } = outcome;
  if (cause === "timeout") return "check_timeout";
  if (cause === "memory") return "check_memory";
  if (ignores_exit && (cause === "exit" || cause === "signal"))
    return reward_file ? undefined : "check_no_reward";
  if (cause !== "exit" || exit_code === null) return "check_killed";
  if (COULD_NOT_RUN.includes(exit_code)) return "check_not_runnable";
  return isSignalStatus(exit_code) && (!reward_file || "problem" in reward_file) ? "check_killed" : undefined;
}

/** What the step's check gave, if it gave anything. */
export function rewardsOf({ check }: StepEvidence): Rewards | undefined {
  // A check's failure comes first: `grade > "$REINS_REWARD_FILE"` leaves a blank file when the agent makes it hang.
  if (!check || checkFailureOf(check)) return undefined;
  if (check.reward_file) return "problem" in check.reward_file ? undefined : check.reward_file;
  return check.faults === "agent" ? { reward: Number(check.outcome.exit_code === 0) } : undefined;
}

export function namedRewardsOf(step: StepEvidence): Record<string, number> {
  const rewards = rewardsOf(step) ?? { rewards: {} };
  return "reward" in rewards ? { reward: rewards.reward } : rewards.rewards;
}

/**
 * A plan may end early after a low reward, and then only the steps that ran count. If the agent broke a step, that
 * step and all later ones count too, as 0: otherwise breaking a step would pay better than failing it.
 */
export function countedSteps(evidence: Evidence): StepEvidence[] {
  const last = lastStepOf(evidence);
  return last && !rewardsOf(last) ? evidence.steps : evidence.steps.filter(wasReached);
}

/** A step that lacks one of the named rewards has 0 of it. */
export function combinedRewards(evidence: Evidence): Rewards {
  const steps = countedSteps(evidence).slice(evidence.combine === "final" ? -1 : 0);
  if (evidence.steps.length === 1 && steps[0]) return rewardsOf(steps[0]) ?? { reward: 0 };
  const named = steps.map((step) => new Map(Object.entries(namedRewardsOf(step))));
  const names = new Set(named.flatMap((step) => [...step.keys()]));
  const mean = (name: string): number =>
    named.reduce((sum, step) => sum + (step.get(name) ?? 0), 0) / named.length;
  if (names.size === Number(names.has("reward"))) return { reward: mean("reward") };
  return { rewards: Object.fromEntries(Array.from(names, (name) => [name, mean(name)])) };
}

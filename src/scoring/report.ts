import type { Cause, OutcomeJson } from "../tree/outcome.js";
import { callsWords } from "./call-words.js";
import type { CallEvidence } from "./calls.js";
import {
  type ControllerReport,
  type Details,
  type Evidence,
  emptyStep,
  isDeclared,
  type Observations,
  type StepEvidence,
} from "./evidence.js";
import { CHECK_FAILURES, isAmong, REASON_WORDS } from "./reasons.js";
import { countedSteps, lastStepOf, namedRewardsOf } from "./steps.js";
import type { Usage } from "./usage.js";
import { type Verdict, verdict } from "./verdict.js";

/** What its runner saw, and what its model calls came to. */
export interface ReportDetails
  extends Details,
    Partial<
      Usage & Pick<CallEvidence, "calls" | "merging" | "controls" | "truncated_calls" | "refused_calls">
    > {
  last_answer_lost?: true;
  /** The first and the last version of the policy that answered it. */
  policy_version?: number;
  end_policy_version?: number;
  longest_call_tokens?: number;
}

/** How a rollout ended, as it is stored: what was observed, the verdict, and that in words. */
export interface Report extends Observations, Verdict {
  error: string | null;
  /** From the evidence, so that another check can be judged on it. */
  failure?: StepEvidence["failure"];
  details: ReportDetails;
}

const NAMES_LISTED_MAX = 20;

export const SHUTDOWN_MESSAGE = REASON_WORDS.shutdown;

export const CAUSE_MESSAGES: Record<Exclude<Cause, "exit" | "signal" | "completed" | "capped">, string> = {
  timeout: REASON_WORDS.agent_timeout,
  memory: REASON_WORDS.agent_memory,
  processes: REASON_WORDS.agent_processes,
  cancelled: REASON_WORDS.cancelled,
  shutdown: SHUTDOWN_MESSAGE,
  lost: REASON_WORDS.agent_lost,
  "spawn-failed": REASON_WORDS.agent_not_started,
};

export function reportOf(reported: ControllerReport, calls: CallEvidence): Report {
  const { outcome, leftovers, stdout_tail, stderr_tail, stdout_file, stderr_file } = reported;
  const decided = verdict(reported, calls);
  const own = isDeclared(reported) ? [reported.error] : runnersWords(reported, decided);
  const warning = isDeclared(reported) ? undefined : rewardsWarning(reported, decided);
  const details: ReportDetails = { ...reported.details };
  if (warning) details.warnings = [...(details.warnings ?? []), warning];
  const steps = isDeclared(reported) || !reported.steps[0]?.check ? [] : countedSteps(reported);
  if (steps[0]?.name !== undefined)
    details.steps = steps.map((step) => ({ name: step.name ?? "", rewards: namedRewardsOf(step) }));
  const failure = isDeclared(reported) ? undefined : lastStepOf(reported)?.failure;
  // Its score then falls on the earlier answers alone, which a trainer may want to leave out.
  if (decided.score !== null && calls.main?.ending === "abandoned") details.last_answer_lost = true;
  const words = [...own, callsWords(decided.reason, calls)].filter((part) => part !== null);
  return {
    error: words.length > 0 ? words.join("; ") : null,
    ...decided,
    ...{ outcome, leftovers, stdout_tail, stderr_tail, stdout_file, stderr_file, details },
    ...(failure && { failure }),
  };
}

function runnersWords(evidence: Evidence, { reason, rewards }: Verdict): (string | null)[] {
  const { infrastructure_fault, is_clean, reward_key } = evidence;
  const { failure, outcome, check } = lastStepOf(evidence) ?? emptyStep();
  const cleanup = is_clean ? null : REASON_WORDS.cleanup_unconfirmed;
  if (infrastructure_fault) return [infrastructure_fault.message, cleanup];
  const agent = failure?.message ?? (outcome && agentsWords(outcome));
  if (reason === "check_broken" && rewards)
    return [agent, `check failed: it ${unchosenWords(rewards, reward_key)}`];
  if (!check || !(reason === "check_broken" || isAmong(CHECK_FAILURES, reason))) return [agent, cleanup];
  const problem = check.reward_file && "problem" in check.reward_file ? check.reward_file.problem : undefined;
  const what =
    reason === "check_broken"
      ? (problem ?? `it ${scriptEnding(check.outcome)}, and wrote no reward`)
      : reason === "check_not_runnable"
        ? `it could not run (exit code ${check.outcome.exit_code})`
        : `it ${scriptEnding(check.outcome)}`;
  return [agent, `check failed: ${what}`];
}

/** For named rewards of which none is the reward. */
function unchosenWords(rewards: Record<string, number>, key: string | null): string {
  const names = Object.keys(rewards).sort();
  const listed = names.slice(0, NAMES_LISTED_MAX).join(", ") + (names.length > NAMES_LISTED_MAX ? ", …" : "");
  return key === null
    ? `wrote the rewards ${listed}; choose one with --reward-key`
    : `wrote no reward called ${key}, as --reward-key asks, but only ${listed}`;
}

function rewardsWarning(
  { reward_key }: Evidence,
  { fault, reason, reward, rewards }: Verdict,
): string | undefined {
  if (fault === "infrastructure") return undefined;
  if (rewards)
    return reward === null ? `scored 0, since the agent ${unchosenWords(rewards, reward_key)}` : undefined;
  // A check may name its rewards only when it gets far enough, so a plain one must still count.
  return reason === null && reward !== null && (reward_key ?? "reward") !== "reward"
    ? `had one plain reward, and none called ${reward_key} for --reward-key to choose`
    : undefined;
}

/** Null if the agent ended well. */
export function agentsWords(outcome: OutcomeJson): string | null {
  const { cause, exit_code, signal } = outcome;
  if (cause === "completed" || cause === "capped" || (cause === "exit" && exit_code === 0)) return null;
  if (cause !== "exit" && cause !== "signal") return CAUSE_MESSAGES[cause];
  return (signal ?? exit_code) === null ? CAUSE_MESSAGES.lost : `the agent ${scriptEnding(outcome)}`;
}

/** How a script ended, as the rest of a sentence that begins with its name. */
export function scriptEnding({ cause, exit_code, signal }: OutcomeJson): string {
  if (cause === "exit") return `exited with code ${exit_code}`;
  if (cause === "signal") return `was killed by ${signal}`;
  if (cause === "memory") return "went over its memory limit";
  return cause === "timeout" ? "timed out" : `did not finish (${cause})`;
}

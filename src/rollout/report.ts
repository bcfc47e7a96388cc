import type { Cause, OutcomeJson } from "../tree/outcome.js";
import { signalNumber } from "../tree/protocol.js";
import { callsWords } from "./call-words.js";
import type { CallEvidence } from "./calls.js";
import { type Evidence, isDeclared, type Observations, type Testimony } from "./evidence.js";
import { CHECK_FAILURES, isAmong, REASON_WORDS, type Reason } from "./reasons.js";
import { type Verdict, verdict } from "./verdict.js";

/** How a rollout ended, as it is stored: what was observed, the verdict, and that in words. */
export interface Report extends Observations, Verdict {
  error: string | null;
  /** From the evidence, so that another check can be judged on it. */
  failure?: Evidence["failure"];
}

export const SHUTDOWN_MESSAGE = "local controller shutdown";

/** Agent Lightning's words, where it has any: its users match on them. */
export const CAUSE_MESSAGES: Record<Exclude<Cause, "exit" | "signal" | "completed" | "capped">, string> = {
  timeout: "local subprocess timed out",
  memory: "local subprocess exceeded its memory limit",
  processes: "local subprocess exceeded its process limit",
  cancelled: "cancelled",
  shutdown: SHUTDOWN_MESSAGE,
  lost: "local subprocess is not running",
  "spawn-failed": "local subprocess spawn failed",
};

export function reportOf(testimony: Testimony, calls: CallEvidence): Report {
  const { outcome, leftovers, stdout_tail, stderr_tail, stdout_file, stderr_file, details } = testimony;
  const decided = verdict(testimony, calls);
  const own = isDeclared(testimony) ? [testimony.error] : runnersWords(testimony, decided.reason);
  const words = [...own, callsWords(decided.reason, calls)].filter((part) => part !== null);
  return {
    error: words.length > 0 ? words.join("; ") : null,
    ...decided,
    ...{ outcome, leftovers, stdout_tail, stderr_tail, stdout_file, stderr_file, details },
    ...(!isDeclared(testimony) && testimony.failure && { failure: testimony.failure }),
  };
}

function runnersWords(
  { mishap, failure, outcome, check, is_clean }: Evidence,
  reason: Reason | null,
): (string | null)[] {
  const cleanup = is_clean ? null : REASON_WORDS.cleanup_unconfirmed;
  if (mishap) return [mishap.message, cleanup];
  const agent = failure?.message ?? (outcome && agentsWords(outcome));
  if (!check || !(reason === "check_broken" || isAmong(CHECK_FAILURES, reason))) return [agent, cleanup];
  const problem = check.written && "problem" in check.written ? check.written.problem : undefined;
  const what =
    reason === "check_broken"
      ? (problem ?? `it ${scriptEnding(check.outcome)}, and wrote no reward`)
      : reason === "check_not_runnable"
        ? `it could not run (exit code ${check.outcome.exit_code})`
        : `it ${scriptEnding(check.outcome)}`;
  return [agent, `check failed: ${what}`];
}

function agentsWords({ cause, exit_code, signal }: OutcomeJson): string | null {
  if (cause === "completed" || cause === "capped" || (cause === "exit" && exit_code === 0)) return null;
  if (cause !== "exit" && cause !== "signal") return CAUSE_MESSAGES[cause];
  const code = signal === null ? exit_code : -signalNumber(signal);
  return code === null ? CAUSE_MESSAGES.lost : `subprocess exited with code ${code}`;
}

/** How a script ended, as the rest of a sentence that begins with its name. */
export function scriptEnding({ cause, exit_code, signal }: OutcomeJson): string {
  if (cause === "exit") return `exited with code ${exit_code}`;
  if (cause === "signal") return `was killed by ${signal}`;
  if (cause === "memory") return "went over its memory limit";
  return cause === "timeout" ? "timed out" : `did not finish (${cause})`;
}

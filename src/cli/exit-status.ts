import type { SpawnError } from "../tree/errors.js";
import type { Outcome } from "../tree/outcome.js";
import { signalNumber } from "../tree/protocol.js";

export const EXIT_USAGE = 2;
export const EXIT_BELOW_MIN_REWARD = 3;
export const EXIT_REINS_FAILED = 125;

/** An error from any layer marks itself as the user's to mend with `code: "REINS_BAD_INPUT"`. */
export function exitStatusOf(error: unknown): number {
  const isBadInput = error instanceof Error && "code" in error && error.code === "REINS_BAD_INPUT";
  return isBadInput ? EXIT_USAGE : EXIT_REINS_FAILED;
}

export const exitStatusOfSignal = (signal: string): number => 128 + signalNumber(signal);

/** As `timeout` and shells report them. */
export function exitStatusOfOutcome({ cause, clean, exitCode, signal }: Outcome): number {
  if (!clean || cause === "lost") return EXIT_REINS_FAILED;
  if (cause === "timeout") return 124;
  if (cause === "memory" || cause === "processes") return 137;
  return exitCode ?? (signal ? exitStatusOfSignal(signal) : EXIT_REINS_FAILED);
}

export function exitStatusOfSpawnError({ step, code }: SpawnError): number {
  return step === "command" && code === "ENOENT" ? 127 : 126;
}

/** For a turn that did not end with `end_turn`. An agent that exits 0 in the middle of one has still failed. */
export function exitStatusOfFailedTurn(outcome?: Outcome): number {
  const wasStopped = outcome?.clean && ["cancelled", "shutdown", "completed"].includes(outcome.cause);
  return outcome === undefined || wasStopped ? 1 : exitStatusOfOutcome(outcome) || 1;
}

import type { SpawnError } from "../tree/errors.js";
import type { Outcome } from "../tree/outcome.js";
import { EXIT_REINS_FAILED } from "./failure.js";
import { exitStatusOfSignal } from "./interruption.js";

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

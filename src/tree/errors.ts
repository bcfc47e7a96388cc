import { type Outcome, unmeasuredOutcome } from "./outcome.js";

/** The command was not started. */
export class SpawnError extends Error {
  override readonly name = "SpawnError";
  readonly outcome: Outcome = unmeasuredOutcome("spawn-failed", true);
  /** The system's name for the reason: ENOENT, EACCES, E2BIG, EAGAIN… */
  readonly code: string;
  /** What could not be had: the command itself, its folder, a stream, a process to run it in, or its sandbox. */
  readonly step: SpawnStep;

  constructor(command: string, step: SpawnStep, code: string, reason: string) {
    super(`Could not start ${JSON.stringify(command.slice(0, 200))}: ${reason} (${code}).`);
    this.code = code;
    this.step = step;
  }
}

export const SPAWN_STEPS = ["command", "cwd", "stdin", "stdout", "stderr", "process", "sandbox"] as const;
export type SpawnStep = (typeof SPAWN_STEPS)[number];

/** The keeper is missing, or does not work. */
export class KeeperError extends Error {
  override readonly name = "KeeperError";
  /** Present if it failed in the middle of a start, when the command may have run: its cause is `lost`. */
  readonly outcome: Outcome | undefined;

  constructor(message: string, options: ErrorOptions & { outcome?: Outcome } = {}) {
    super(message, options);
    this.outcome = options.outcome;
  }
}

/** A tree was not confirmed empty. */
export class CleanupError extends Error {
  override readonly name = "CleanupError";
  readonly outcome: Outcome;
  /** False when the keeper is gone, so that no later stop can confirm anything. */
  readonly retryable: boolean;

  constructor(pid: number, reason: string, outcome: Outcome, retryable: boolean) {
    super(`Cleanup of the tree of process ${pid} was not confirmed: ${reason}.`);
    this.outcome = outcome;
    this.retryable = retryable;
  }
}

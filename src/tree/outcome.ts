import { STOP_CAUSES } from "../scope/stoppable.js";

export const CAUSES = [
  "exit",
  "signal",
  "timeout",
  "memory",
  "processes",
  "spawn-failed",
  "lost",
  ...STOP_CAUSES,
] as const;
/** What first ended a tree. It is fixed once. */
export type Cause = (typeof CAUSES)[number];

/** How a tree is held. A process can leave a process group, and neither of the others. */
export const OWNERSHIPS = ["subreaper", "job-object", "process-group"] as const;
export type Ownership = (typeof OWNERSHIPS)[number];

/** How the root was observed to end. Both are null if that was not observed. */
export interface Exit {
  readonly exitCode: number | null;
  readonly signal: string | null;
}

/** A figure that could not be measured is null, never 0. */
export interface Outcome extends Exit {
  readonly cause: Cause;
  /** Descendants that Reins had to stop. */
  readonly leftovers: number | null;
  /** The system confirmed that the tree is empty. */
  readonly clean: boolean;
  /** From the root's start to its end. */
  readonly durationMs: number | null;
  readonly cpuMs: number | null;
  readonly peakMemoryBytes: number | null;
  /** What `clean` covers. Null if no keeper held a tree. */
  readonly ownership: Ownership | null;
}

/** An outcome as it stands in files and on the wire. */
export interface OutcomeJson {
  cause: Cause;
  exit_code: number | null;
  signal: string | null;
  leftovers: number | null;
  clean: boolean;
  duration_ms: number | null;
  cpu_ms: number | null;
  peak_memory_bytes: number | null;
  ownership: Ownership | null;
}

export function unmeasuredOutcome(cause: Cause, clean: boolean): Outcome {
  return {
    cause,
    exitCode: null,
    signal: null,
    leftovers: null,
    clean,
    durationMs: null,
    cpuMs: null,
    peakMemoryBytes: null,
    ownership: null,
  };
}

/** For what stands in for a program, and starts none. */
export const exitOutcome = (exitCode: number): Outcome => ({ ...unmeasuredOutcome("exit", true), exitCode });

export function outcomeToJson(outcome: Outcome): OutcomeJson {
  return {
    cause: outcome.cause,
    exit_code: outcome.exitCode,
    signal: outcome.signal,
    leftovers: outcome.leftovers,
    clean: outcome.clean,
    duration_ms: outcome.durationMs,
    cpu_ms: outcome.cpuMs,
    peak_memory_bytes: outcome.peakMemoryBytes,
    ownership: outcome.ownership,
  };
}

export function outcomeFromJson({
  exit_code,
  duration_ms,
  cpu_ms,
  peak_memory_bytes,
  ...same
}: OutcomeJson): Outcome {
  return {
    ...same,
    exitCode: exit_code,
    durationMs: duration_ms,
    cpuMs: cpu_ms,
    peakMemoryBytes: peak_memory_bytes,
  };
}

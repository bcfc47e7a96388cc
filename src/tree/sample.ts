export interface ProcessSample {
  readonly pid: number;
  readonly parentPid: number;
  /** In the system's own units. With the pid, it tells one process from a later one. */
  readonly startTime: number;
  /** The program's short name. Arguments and environment are never read. */
  readonly name: string;
  readonly memoryBytes: number;
  readonly cpuMs: number;
  /** On a processor or waiting for a disk at that moment. Always false on Windows. */
  readonly isRunning: boolean;
}

/** A tree at one moment. The totals cover all of it, even when the list is truncated. */
export interface Sample {
  readonly memoryBytes: number;
  readonly cpuMs: number;
  /** At most 256. */
  readonly processes: readonly ProcessSample[];
  readonly truncated: boolean;
}

export interface Leftover {
  readonly pid: number;
  readonly name: string;
}

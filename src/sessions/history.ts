import type { SessionState } from "../schemas/session.js";
import type { ProcessSample } from "../tree/sample.js";
import type { OwnedTree } from "./runtime.js";

export const SAMPLES_MAX = 120;
export const HISTORY_MS = 600_000;
const PROCESSES_MAX = 256;
/** Processor time is counted in ticks, so a rate needs samples this far apart to mean much. */
const RATE_SPAN_MS = 1000;
/** Of one core. Idle servers with timers stay below it. */
const BUSY_SHARE = 0.05;

/** A session's trees at one moment: its agent's, and its terminals'. */
export interface ResourceSample {
  /** Milliseconds since the epoch. */
  readonly at: number;
  readonly state: SessionState;
  /** Null if a tree could not be sampled. */
  readonly memoryBytes: number | null;
  readonly cpuMs: number | null;
  readonly processes: readonly ProcessSample[];
  /** There were more than 256 processes. The totals cover them all. */
  readonly truncated: boolean;
  readonly unavailable: boolean;
}

/** The last samples of one session. */
export class History {
  #samples: ResourceSample[] = [];

  /** Never probes. */
  read(now: number): ResourceSample[] {
    return this.#samples.filter(({ at }) => now - at <= HISTORY_MS);
  }

  async record(
    trees: readonly OwnedTree[],
    moment: () => Pick<ResourceSample, "at" | "state">,
  ): Promise<ResourceSample> {
    const answers = await Promise.all(trees.map((tree) => tree.inspect().catch(() => undefined)));
    const samples = answers.filter((sample) => sample !== undefined);
    const processes = samples.flatMap((sample) => sample.processes);
    const unavailable = samples.length < trees.length;
    const total = (field: "memoryBytes" | "cpuMs"): number | null =>
      unavailable ? null : samples.reduce((sum, sample) => sum + sample[field], 0);
    const sample = {
      ...moment(),
      memoryBytes: total("memoryBytes"),
      cpuMs: total("cpuMs"),
      processes: processes.slice(0, PROCESSES_MAX),
      truncated: processes.length > PROCESSES_MAX || samples.some(({ truncated }) => truncated),
      unavailable,
    };
    this.#samples = [...this.read(sample.at), sample].slice(-SAMPLES_MAX);
    return sample;
  }

  /** Whether processes other than the root have been using the processor. Undefined if the samples cannot tell. */
  areDescendantsBusy(rootPid: number): boolean | undefined {
    const latest = this.#samples.at(-1);
    if (!latest || latest.unavailable || latest.truncated) return undefined;
    const descendants = latest.processes.filter(({ pid }) => pid !== rootPid);
    if (descendants.length === 0) return false;
    const usable = this.#samples.filter(({ at, unavailable }) => at < latest.at && !unavailable);
    const earlier = usable.findLast(({ at }) => latest.at - at >= RATE_SPAN_MS) ?? usable[0];
    if (!earlier) return undefined;
    const before = new Map(earlier.processes.map((process) => [identity(process), process.cpuMs]));
    const usedMs = descendants.reduce(
      (sum, process) => sum + process.cpuMs - (before.get(identity(process)) ?? 0),
      0,
    );
    return usedMs >= BUSY_SHARE * (latest.at - earlier.at);
  }
}

const identity = ({ pid, startTime }: ProcessSample): string => `${pid} ${startTime}`;

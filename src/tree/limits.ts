import { inspect } from "node:util";

export const GRACE_MS_DEFAULT = 5000;

/** Enforced by the keeper over the whole tree. Absent or 0 means no limit. */
export interface Limits {
  /** How long the root may run. */
  timeoutMs?: number;
  /** Time between asking the tree to stop and killing it. Default 5 s; 0 kills at once. */
  graceMs?: number;
  memoryBytesMax?: number;
  processesMax?: number;
}

export function checkedAmount(option: string, value: number): number {
  if (typeof value !== "number" || !(value >= 0 && value <= Number.MAX_SAFE_INTEGER)) {
    throw new RangeError(`${option} must be a finite number of at least 0, not ${inspect(value)}.`);
  }
  return Math.ceil(value);
}

export function checkedLimits(limits: Limits): Required<Limits> {
  return {
    timeoutMs: checkedAmount("timeoutMs", limits.timeoutMs ?? 0),
    graceMs: checkedAmount("graceMs", limits.graceMs ?? GRACE_MS_DEFAULT),
    memoryBytesMax: checkedAmount("memoryBytesMax", limits.memoryBytesMax ?? 0),
    processesMax: checkedAmount("processesMax", limits.processesMax ?? 0),
  };
}

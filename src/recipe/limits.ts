import { GRACE_MS_DEFAULT, type Limits } from "../tree/limits.js";
import { count, duration, type Option, type OptionValues, size, toggle } from "./option.js";

/** Of a rollout's agent. */
export const TIMEOUT_SECONDS_DEFAULT = 3600;

export const inSeconds = (ms: number | undefined): string | undefined => (ms ? `${ms / 1000}s` : undefined);

export const LIMIT_OPTIONS = {
  timeout: {
    ...duration("stop after this long: 200ms, 90s, 5m, 2h; 0 for never"),
    describe: (ms, { task_folders }) => inSeconds(ms ?? (task_folders ? 0 : TIMEOUT_SECONDS_DEFAULT * 1000)),
    isForJobs: true,
  } satisfies Option<number>,
  grace: {
    ...duration("time between asking to stop and killing (default: 5s)"),
    describe: (ms = GRACE_MS_DEFAULT) => inSeconds(ms),
    isForJobs: true,
  } satisfies Option<number>,
  memory: size("kill when all its processes together use more: 512M, 2G"),
  max_processes: count("kill when it has more processes than this"),
};

export const PARENT_OPTION = { die_with_parent: toggle("stop when the process that started reins ends") };

export function limitsOf({
  timeout,
  grace,
  memory,
  max_processes,
}: OptionValues<typeof LIMIT_OPTIONS>): Limits {
  return { timeoutMs: timeout, graceMs: grace, memoryBytesMax: memory, processesMax: max_processes };
}

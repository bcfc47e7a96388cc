import { parseCount, parseDuration, parseSize } from "../../recipe/quantities.js";
import type { Limits } from "../../tree/limits.js";
import { type OptionValues, one } from "./option.js";

export const LIMIT_OPTIONS = {
  timeout: one("<duration>", "stop after this long: 200ms, 90s, 5m, 2h; 0 for never", parseDuration),
  grace: one("<duration>", "time between asking to stop and killing (default: 5s)", parseDuration),
  memory: one("<size>", "kill when all its processes together use more: 512M, 2G", parseSize),
  max_processes: one("<count>", "kill when it has more processes than this", parseCount(1)),
};

export function limitsOf({
  timeout,
  grace,
  memory,
  max_processes,
}: OptionValues<typeof LIMIT_OPTIONS>): Limits {
  return { timeoutMs: timeout, graceMs: grace, memoryBytesMax: memory, processesMax: max_processes };
}

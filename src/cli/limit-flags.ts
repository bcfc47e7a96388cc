import type { Command } from "commander";
import { parseCount, parseDuration, parseSize } from "../app/quantities.js";
import type { Limits } from "../tree/limits.js";

export interface LimitFlags {
  timeout?: number;
  grace?: number;
  memory?: number;
  maxProcesses?: number;
}

export function addLimitFlags(command: Command): Command {
  return command
    .option("--timeout <duration>", "stop after this long: 200ms, 90s, 5m, 2h; 0 for never", parseDuration)
    .option("--grace <duration>", "time between asking to stop and killing (default: 5s)", parseDuration)
    .option("--memory <size>", "kill when all its processes together use more: 512M, 2G", parseSize)
    .option("--max-processes <count>", "kill when it has more processes than this", parseCount(1));
}

export function limitsFrom(flags: LimitFlags): Limits {
  return {
    timeoutMs: flags.timeout,
    graceMs: flags.grace,
    memoryBytesMax: flags.memory,
    processesMax: flags.maxProcesses,
  };
}

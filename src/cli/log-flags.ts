import type { Command } from "commander";
import { parseSize } from "../app/quantities.js";
import { LOG_BYTES_MAX_DEFAULT, LOGS_BYTES_MAX_DEFAULT } from "../store/logs.js";

export interface LogFlags {
  maxLog?: number;
  maxLogs?: number;
}

export function addLogFlags(command: Command): Command {
  return command
    .option("--max-log <size>", "cap on each log; its start and its end are kept (default: 16M)", parseSize)
    .option(
      "--max-logs <size>",
      "cap on all logs in the state folder; the oldest go (default: 10G)",
      parseSize,
    );
}

export function logCapsFrom(flags: LogFlags): { logBytesMax: number; logsBytesMax: number } {
  return {
    logBytesMax: flags.maxLog ?? LOG_BYTES_MAX_DEFAULT,
    logsBytesMax: flags.maxLogs ?? LOGS_BYTES_MAX_DEFAULT,
  };
}

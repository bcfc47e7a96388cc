import type { Command } from "commander";
import { LIMIT_OPTIONS, limitsOf } from "../app/options/limits.js";
import type { Limits } from "../tree/limits.js";
import { addOptions, optionsGiven } from "./option-flags.js";

export interface LimitFlags {
  timeout?: number;
  grace?: number;
  memory?: number;
  maxProcesses?: number;
}

export const addLimitFlags = (command: Command): Command => addOptions(command, LIMIT_OPTIONS);

export const limitsFrom = (flags: LimitFlags): Limits => limitsOf(optionsGiven(flags, LIMIT_OPTIONS));

import type { Command } from "commander";
import { SANDBOX_OPTIONS, sandboxSettingsOf } from "../app/options/sandbox.js";
import type { SandboxSettings } from "../recipe/sandbox-settings.js";
import { addOptions, optionsGiven } from "./option-flags.js";

export const addSandboxFlags = (command: Command): Command => addOptions(command, SANDBOX_OPTIONS);

export const sandboxSettingsFrom = (flags: object): SandboxSettings | undefined =>
  sandboxSettingsOf(optionsGiven(flags, SANDBOX_OPTIONS));

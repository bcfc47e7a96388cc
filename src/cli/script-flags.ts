import type { Command } from "commander";
import { parseDuration } from "../app/quantities.js";
import type { Script, ScriptName } from "../runners/local/stages.js";
import { refuseSplicedCode } from "../runners/script-arguments.js";

const SCRIPT_TIMEOUT_MS_DEFAULT = 10 * 60_000;

type Scripts = Partial<Record<ScriptName, Script>>;

export interface ScriptFlags {
  setup?: string;
  check?: string;
  teardown?: string;
  setupTimeout?: number;
  checkTimeout?: number;
  teardownTimeout?: number;
  keepLeftovers?: boolean;
}

export function addScriptFlags(command: Command): Command {
  return command
    .optionsGroup("Scripts:")
    .option("--setup <script>", "shell code to run before the agent")
    .option("--check <script>", "shell code that scores: 1 for exit 0, or a number in $REINS_REWARD_FILE")
    .option("--teardown <script>", "shell code to run last, whatever happened")
    .option("--setup-timeout <duration>", "how long setup may take (default: 10m)", parseDuration)
    .option("--check-timeout <duration>", "how long the check may take (default: 10m)", parseDuration)
    .option("--teardown-timeout <duration>", "how long teardown may take (default: 10m)", parseDuration)
    .option("--keep-leftovers", "let what the agent leaves running live until the check has ended");
}

export function scriptsFrom(flags: ScriptFlags): Scripts {
  const scripts: Scripts = {};
  for (const name of ["setup", "check", "teardown"] as const) {
    const text = flags[name];
    const timeoutMs = flags[`${name}Timeout`] ?? SCRIPT_TIMEOUT_MS_DEFAULT;
    if (text === undefined) continue;
    refuseSplicedCode(text);
    scripts[name] = { text, timeoutMs };
  }
  return scripts;
}

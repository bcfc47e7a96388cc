import { closeSync, openSync, writeFileSync } from "node:fs";
import type { Command } from "commander";
import { LIMIT_OPTIONS, limitsOf, PARENT_OPTION } from "../../recipe/limits.js";
import { SANDBOX_OPTIONS, sandboxSettingsOf } from "../../recipe/sandbox-settings.js";
import { messageOf } from "../../scope/message.js";
import { SpawnError } from "../../tree/errors.js";
import { type Outcome, outcomeToJson } from "../../tree/outcome.js";
import { spawn } from "../../tree/spawn.js";
import type { Tree } from "../../tree/tree.js";
import { exitStatusOfOutcome, exitStatusOfSpawnError } from "../exit-status.js";
import { watchInterruption } from "../interruption.js";
import { addOptions, optionsGiven } from "../option-flags.js";

interface ExecFlags {
  dieWithParent?: boolean;
  report?: string;
}

const HELP = `
Exit status: the command's own, or 128 + its signal; 124 for a timeout; 137 for a limit;
126 or 127 if it could not be started; 125 if Reins failed or cleanup was not confirmed.

Example:
  reins exec --timeout 10m --memory 2G -- npm test`;

export function define(command: Command): void {
  addOptions(command, LIMIT_OPTIONS, SANDBOX_OPTIONS, PARENT_OPTION)
    .description("run one command, and leave nothing of it running")
    .usage("[options] -- COMMAND [ARG...]")
    .option("--report <file>", "write the outcome there, as JSON")
    .argument("<command>")
    .argument("[args...]")
    .passThroughOptions()
    .addHelpText("after", HELP)
    .action(exec);
}

async function exec(command: string, args: string[], flags: ExecFlags): Promise<void> {
  // Opened first, so that a bad path costs no work and a stale report cannot pass for this one.
  const report = flags.report === undefined ? undefined : openReport(flags.report);
  let outcome: Outcome;
  try {
    outcome = await runToEnd(command, args, flags);
    process.exitCode = exitStatusOfOutcome(outcome);
  } catch (error) {
    if (!(error instanceof SpawnError)) throw error;
    process.stderr.write(`reins: ${error.message}\n`);
    outcome = error.outcome;
    process.exitCode = exitStatusOfSpawnError(error);
  }
  if (report === undefined) return;
  writeFileSync(report, `${JSON.stringify(outcomeToJson(outcome))}\n`);
  closeSync(report);
}

function openReport(path: string): number {
  try {
    return openSync(path, "w");
  } catch (cause) {
    throw new Error(`Cannot write the report (${messageOf(cause)}). Nothing was run.`, { cause });
  }
}

async function runToEnd(command: string, args: string[], flags: ExecFlags): Promise<Outcome> {
  const settings = sandboxSettingsOf(optionsGiven(flags, SANDBOX_OPTIONS));
  const limits = limitsOf(optionsGiven(flags, LIMIT_OPTIONS));
  const options = { ...limits, stdio: "inherit" } as const;
  if (!settings) return followToEnd(() => spawn(command, args, { ...options, foreground: true }), flags);
  const { runInSandbox } = await import("../sandboxed.js");
  const request = {
    settings,
    limits,
    command: [command, ...args],
    inheritsStdio: true,
  };
  return runInSandbox(request, ({ spawn, env }) =>
    followToEnd(() => spawn(command, args, { ...options, env }), flags),
  );
}

async function followToEnd(start: () => Promise<Tree>, flags: ExecFlags): Promise<Outcome> {
  const interruption = watchInterruption(flags);
  const tree = await start();
  // A failed stop shows in the outcome.
  const force = (): void => void tree.stop({ force: true }).catch(() => {});
  interruption.first
    // Many programs take a second Ctrl-C as an order to quit without cleaning up.
    .then((signal) => tree.stop({ signal: signal === "SIGINT" && tree.sharesTerminal ? null : signal }))
    .catch(() => {});
  if (interruption.force.aborted) force();
  interruption.force.addEventListener("abort", force);

  const outcome = await tree.done;
  const remark = remarkOn(outcome);
  if (remark) process.stderr.write(`reins: ${remark}\n`);
  return outcome;
}

/** Only what the exit status cannot tell apart. */
function remarkOn({ clean, cause }: Outcome): string | undefined {
  if (!clean) return "cleanup was not confirmed: some of the command's processes may still be running.";
  if (cause === "lost") return "the keeper died, so the command was killed.";
  if (cause === "memory") return "the command was killed for using more than --memory allows.";
  if (cause === "capped") return "the command was killed for writing more than --disk allows.";
  if (cause === "processes") return "the command was killed for starting more than --max-processes allows.";
  return undefined;
}

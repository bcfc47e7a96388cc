import type { Command } from "commander";
import { Batch } from "../../app/batch.js";
import { requireWritable } from "../../results/results-file.js";
import { counted } from "../../rollout/wording.js";
import { attend } from "../run/attend.js";
import { addRunFlags, type RunFlags, settingsFrom } from "../run/flags.js";

const SLOW_TO_QUEUE_MIN = 20_000;
const OWN_OPTIONS_HINT = "If that is the agent's own, put -- before the agent's command.\n";
const HELP = `
The agent gets its task as one line of JSON on stdin, and {{field}} in an argument becomes that field.
Exit status: 0 if every rollout succeeded, 1 if any failed, 2 for bad input, 125 if Reins failed.

Examples:
  reins run tasks.jsonl -j 8 --timeout 5m --out results.jsonl -- python agent.py
  reins run questions.csv --hide answer --check 'python grade.py' -- ./ask '{{question}}'`;

export function define(command: Command): void {
  command
    .description("run an agent once for each task, and report how each ended")
    .usage("TASKS [options] -- COMMAND [ARG...]")
    .argument("<tasks>", "JSON Lines, a JSON array, CSV or TSV, gzipped or not; - for stdin")
    .argument("[command...]", "the agent, after --")
    .addHelpText("after", HELP)
    .action(run);
  addRunFlags(command);
  const { outputError } = command.configureOutput();
  command.configureOutput({
    outputError: (text, write) =>
      outputError?.(text.includes("unknown option") ? text + OWN_OPTIONS_HINT : text, write),
  });
}

async function run(tasks: string, command: string[], flags: RunFlags): Promise<void> {
  const settings = settingsFrom(tasks, command, flags);
  if (flags.out !== undefined && flags.out !== "-") requireWritable(flags.out, tasks);
  // A terminal or pipe that goes away must not take the run's cleanup with it.
  process.stderr.on("error", () => {});
  const batch = await Batch.open(settings, ({ total }) => {
    if (total >= SLOW_TO_QUEUE_MIN) process.stderr.write(`Queuing ${counted(total, "rollout")}…\n`);
  });
  try {
    process.exitCode = await attend(batch, flags);
  } finally {
    batch.close();
  }
}

import type { Command } from "commander";
import { OPTIONS, TASK_OPTIONS } from "../../app/options.js";
import { validateTasks } from "../../app/validate.js";
import { LIMIT_OPTIONS } from "../../recipe/limits.js";
import { FIELD_OPTIONS, SCRIPT_OPTIONS } from "../../recipe/recipe.js";
import { SANDBOX_OPTIONS } from "../../recipe/sandbox-settings.js";
import type { Finding } from "../../results/audit.js";
import { counted } from "../../wording/figures.js";
import { watchInterruption } from "../interruption.js";
import { addOptions, optionsGiven, pick } from "../option-flags.js";
import { print, printJson } from "../output.js";
import { printableLine } from "../printable.js";
import { type GatewayFlags, keyOption } from "../shared-flags.js";

const HELP = `
A task passes with a reward of 1 or more. Exits 1 unless every solution always passes, and neither doing
nothing nor a known shortcut earns a reward.

Examples:
  reins validate benchmark/tasks
  reins validate tasks.jsonl --solution 'python3 reference.py' --check 'python3 grade.py'`;

export function define(command: Command): void {
  command
    .description("check that each task's solution passes, and that nothing less does")
    .argument("<tasks>", "a folder of Harbor tasks, or a task file")
    .option(
      "--recipe <file>",
      "take options from this YAML file, all but its agent; with --url, the name of the controllers' recipe",
    )
    .option("--url <url>", "run on the controllers of this gateway")
    .addOption(keyOption())
    .option("--no-shortcuts", "try only the solution and doing nothing")
    .option("--json", "print JSON")
    .addHelpText("after", HELP)
    .action(validate);
  const own = pick(
    OPTIONS,
    "solution",
    "task_name",
    "jobs",
    "samples",
    "retries",
    "state",
    "judge",
    "judge_url",
  );
  addOptions(
    command,
    own,
    TASK_OPTIONS,
    FIELD_OPTIONS,
    SCRIPT_OPTIONS,
    pick(OPTIONS, "keep_leftovers", "seal_git"),
  );
  addOptions(command, LIMIT_OPTIONS, SANDBOX_OPTIONS);
}

async function validate(
  tasks: string,
  flags: GatewayFlags & { recipe?: string; json?: boolean; shortcuts: boolean },
): Promise<void> {
  const interruption = watchInterruption();
  const onNotice = (message: string): void => void process.stderr.write(`${printableLine(message, 400)}\n`);
  const { recipe, url, key, shortcuts: triesShortcuts } = flags;
  const request = { tasks, recipe, url, key, triesShortcuts, options: optionsGiven(flags, OPTIONS) };
  try {
    const result = await validateTasks(request, { onNotice }, interruption);
    const lineOf = ({ name, index, problem, rollout_id }: Finding): string =>
      `${name ?? `task ${index}`}: ${problem}${rollout_id ? ` (reins logs ${rollout_id})` : ""}`;
    const lines = [
      ...result.notes.map((note) => `Note: ${lineOf(note)}`),
      ...result.findings.map(lineOf),
      `Sound: ${result.sound} of ${counted(result.tasks, "task")}.`,
    ];
    await (flags.json
      ? printJson(result)
      : print(lines.map((line) => `${printableLine(line, 600)}\n`).join("")));
    process.exitCode = result.sound === result.tasks ? 0 : 1;
  } catch (error) {
    if (error !== interruption.interrupted.reason) throw error;
    process.exitCode = interruption.exitStatus();
  }
}

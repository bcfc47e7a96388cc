import type { Command } from "commander";
import { OPTIONS, TASK_OPTIONS } from "../../app/options.js";
import { validateTasks } from "../../app/validate.js";
import { LIMIT_OPTIONS } from "../../recipe/limits.js";
import { FIELD_OPTIONS, SCRIPT_OPTIONS } from "../../recipe/recipe.js";
import { SANDBOX_OPTIONS } from "../../recipe/sandbox-settings.js";
import { counted } from "../../wording/wording.js";
import { watchInterruption } from "../interruption.js";
import { addOptions, optionsGiven, pick } from "../option-flags.js";
import { print, printJson } from "../output.js";
import { printableLine } from "../printable.js";

const HELP = `
A task passes with a reward of 1 or more. Exits 1 unless every solution passes and doing nothing never does.

Examples:
  reins validate benchmark/tasks
  reins validate tasks.jsonl --solution 'python3 reference.py' --check 'python3 grade.py'`;

export function define(command: Command): void {
  command
    .description("check that each task's solution passes, and that doing nothing does not")
    .argument("<tasks>", "a folder of Harbor tasks, or a task file")
    .option("--recipe <file>", "take options from this YAML file, all but its agent")
    .option("--json", "print JSON")
    .addHelpText("after", HELP)
    .action(validate);
  const own = pick(OPTIONS, "solution", "jobs", "samples", "retries", "state", "judge", "judge_url");
  addOptions(command, own, TASK_OPTIONS, FIELD_OPTIONS, SCRIPT_OPTIONS, pick(OPTIONS, "keep_leftovers"));
  addOptions(command, LIMIT_OPTIONS, SANDBOX_OPTIONS);
}

async function validate(tasks: string, flags: { recipe?: string; json?: boolean }): Promise<void> {
  const interruption = watchInterruption({});
  const stop = new AbortController();
  void interruption.first.then(() => stop.abort());
  const onNotice = (message: string): void => void process.stderr.write(`${printableLine(message, 400)}\n`);
  const request = { tasks, recipe: flags.recipe, options: optionsGiven(flags, OPTIONS) };
  try {
    const result = await validateTasks(
      request,
      { onNotice },
      { interrupted: stop.signal, force: interruption.second },
    );
    const sound = result.tasks - new Set(result.findings.map(({ index }) => index)).size;
    const lines = [
      ...result.findings.map(
        ({ name, index, problem, rollout_id }) =>
          `${name ?? `task ${index}`}: ${problem} (reins logs ${rollout_id})`,
      ),
      `Sound: ${sound} of ${counted(result.tasks, "task")}.`,
    ];
    await (flags.json
      ? printJson(result)
      : print(lines.map((line) => `${printableLine(line, 600)}\n`).join("")));
    process.exitCode = sound === result.tasks ? 0 : 1;
  } catch (error) {
    if (error !== stop.signal.reason) throw error;
    process.exitCode = interruption.exitStatus();
  }
}

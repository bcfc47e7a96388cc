import type { Command } from "commander";
import { NAMING_OPTIONS, OPTIONS, optionsWhere } from "../../app/options.js";
import { overriding, readRecipeFile } from "../../app/recipes/file.js";
import { openRegrade } from "../../app/regrade/regrade.js";
import { toggle } from "../../recipe/option.js";
import { SCRIPT_OPTIONS } from "../../recipe/recipe.js";
import { SANDBOX_OPTIONS } from "../../recipe/sandbox-settings.js";
import { addSourceOptions, openInspection, sourceOf } from "../inspect/source.js";
import { addOptions, optionsGiven, pick } from "../option-flags.js";
import { runToEnd } from "../run/follow.js";

const REGRADE_OPTIONS = {
  ...pick(OPTIONS, "check", "jobs", "retries", "min_reward", "judge", "judge_url", "env", "solution"),
  task_folders: {
    ...OPTIONS.task_folders,
    help: "the Harbor tasks, with their new tests (default: the run's own folder)",
  },
  output_only: toggle("the check needs none of the files that the agent left"),
  ...NAMING_OPTIONS,
  resume: { ...OPTIONS.resume, help: "continue the named regrade, or else the latest of this run" },
  ...SCRIPT_OPTIONS,
  ...SANDBOX_OPTIONS,
};

const HELP = `
It makes a new run, and launches no agent. The check runs on this machine, also with --url. It reads what the
agent printed, as it did then, and what the agent changed if the run had --save-work. If the agent had a
sandbox, so has the check.

Example:
  reins regrade gsm8k-1 --check 'python3 grade.py' --name gsm8k-mended`;

export function define(command: Command): void {
  command.description("score a run's saved outputs again, with a new check").argument("<run>", "its name");
  addOptions(command, REGRADE_OPTIONS).option(
    "--recipe <file>",
    "take the scripts and the judge from this recipe",
  );
  addSourceOptions(command)
    .addHelpText("after", HELP)
    .action(async (run: string, flags: { recipe?: string }) => {
      const { state, url, key } = sourceOf(command);
      const file = flags.recipe === undefined ? {} : await readRecipeFile(flags.recipe);
      const kept = optionsWhere(
        file,
        (it) => it === "folders" || (it in REGRADE_OPTIONS && !(it in NAMING_OPTIONS)),
      );
      const options = { ...overriding(kept, optionsGiven(flags, REGRADE_OPTIONS)), state };
      const { inspection, close } = await openInspection({ state, url, key });
      await runToEnd(
        (preparation) => openRegrade({ run, options, inspection, url, key }, preparation),
        [undefined, flags.recipe],
      ).finally(close);
    });
}

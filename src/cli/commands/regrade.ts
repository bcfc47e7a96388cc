import type { Command } from "commander";
import { FIELD_OPTIONS, SCRIPT_OPTIONS } from "../../app/options/recipe.js";
import { OPTIONS } from "../../app/options/run.js";
import { SANDBOX_OPTIONS } from "../../app/options/sandbox.js";
import { overriding, readRecipeFile } from "../../app/recipes/file.js";
import { openRegrade } from "../../app/regrade/regrade.js";
import { addSourceOptions, openInspection, sourceOf } from "../inspect/source.js";
import { addOptions, optionsGiven } from "../option-flags.js";
import { runToEnd } from "../run/follow.js";

const { keep_leftovers: _, ...SCRIPTS } = SCRIPT_OPTIONS;
const { name, out, jobs, retries, min_reward, judge, judge_url } = OPTIONS;
const REGRADE_OPTIONS = {
  check: SCRIPTS.check,
  name,
  resume: { ...OPTIONS.resume, help: "continue the named regrade, or else the latest of this run" },
  out,
  jobs,
  retries,
  min_reward,
  judge,
  judge_url,
  env: FIELD_OPTIONS.env,
  ...(SCRIPTS as object),
  ...(SANDBOX_OPTIONS as object),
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
      const isWanted = ([option]: [string, unknown]): boolean =>
        option === "folders" || (option in REGRADE_OPTIONS && !/^(name|out|resume)$/.test(option));
      const options = {
        ...overriding(
          Object.fromEntries(Object.entries(file).filter(isWanted)),
          optionsGiven(flags, REGRADE_OPTIONS),
        ),
        state,
      };
      const { inspection, close } = await openInspection({ state, url, key });
      await runToEnd(
        (preparation) => openRegrade({ run, options, inspection, url, key }, preparation),
        [undefined, flags.recipe],
      ).finally(close);
    });
}

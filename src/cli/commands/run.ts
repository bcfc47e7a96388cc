import type { Command } from "commander";
import { Batch } from "../../app/batch.js";
import { FLOW_OPTIONS, LOG_OPTIONS, NAMING_OPTIONS, OPTIONS, TASK_OPTIONS } from "../../app/options.js";
import { LIMIT_OPTIONS } from "../../recipe/limits.js";
import {
  AGENT_KEYS,
  FIELD_OPTIONS,
  JOB_OPTIONS,
  SCRIPT_OPTIONS,
  SOLUTION_OPTIONS,
  WORK_OPTIONS,
} from "../../recipe/recipe.js";
import { CALL_OPTIONS, MODEL_OPTIONS, TRY_OPTIONS } from "../../recipe/rules.js";
import { SANDBOX_OPTIONS } from "../../recipe/sandbox-settings.js";
import { addOptions, optionsGiven, pick } from "../option-flags.js";
import { runToEnd } from "../run/follow.js";
import { type GatewayFlags, keyOption } from "../shared-flags.js";

const MOST_NEEDED = {
  ...pick(OPTIONS, "model", "model_url", "prompt", "expect", "match", "check", "hide"),
  ...pick(OPTIONS, "jobs", "timeout", "samples", "limit", "out", "resume"),
};
const AGENT_FLAGS = pick(OPTIONS, ...AGENT_KEYS.filter((key) => key !== "command"));
const GROUPS = {
  "Tasks:": { ...TASK_OPTIONS, ...FIELD_OPTIONS },
  "The run:": { ...TRY_OPTIONS, ...NAMING_OPTIONS, ...FLOW_OPTIONS },
  "The agent's limits (--timeout is 1h by default):": LIMIT_OPTIONS,
  "Scripts and scoring:": SCRIPT_OPTIONS,
  "Sandboxes (the default for ACP agents and Harbor tasks):": SANDBOX_OPTIONS,
  "The model:": MODEL_OPTIONS,
  "Its calls, and budgets:": CALL_OPTIONS,
  "Other kinds of agent:": { ...AGENT_FLAGS, ...SOLUTION_OPTIONS },
  "What is kept:": { ...WORK_OPTIONS, state: OPTIONS.state, ...LOG_OPTIONS },
  "With --job-template:": JOB_OPTIONS,
};
const OWN_OPTIONS_HINT = "If that is the agent's own, put -- before the agent's command.\n";
const HELP = `
The agent gets its task as one line of JSON on stdin, and {{field}} in an argument becomes that field.
Exit status: 0 if every rollout succeeded, 1 if any failed, 2 for bad input, 3 below --min-reward, 125 if Reins failed.

Examples:
  reins run gsm8k.jsonl --model NAME --model-url URL --prompt '{{question}}' --expect answer --match number
  reins run tasks.jsonl -j 8 --timeout 5m --out results.jsonl -- python agent.py
  reins run questions.csv --hide answer --check 'python grade.py' -- ./ask '{{question}}'
  reins run tasks.jsonl --url http://gateway:8080 --recipe coder`;

export function define(command: Command): void {
  command
    .description("run an agent on each task, and score it")
    .usage("TASKS [options] [-- COMMAND [ARG...]]")
    .argument(
      "<tasks>",
      "JSON Lines, JSON, CSV, TSV, YAML or Parquet; - for stdin; or a folder of Harbor tasks",
    )
    .argument("[command...]", "the agent, after --")
    .addHelpText("after", HELP)
    .action(run);
  addOptions(command.optionsGroup("What most runs need:"), MOST_NEEDED)
    .optionsGroup("Recipes, and many machines:")
    .option(
      "--recipe <file>",
      "take options from this YAML file; with --url, the name of the controllers' recipe",
    )
    .option("--url <url>", "run on the controllers of this gateway")
    .addOption(keyOption());
  for (const [title, table] of Object.entries(GROUPS)) addOptions(command.optionsGroup(title), table);
  command.helpOption("-h, --help", "show this");
  const { outputError } = command.configureOutput();
  command.configureOutput({
    outputError: (text, write) =>
      outputError?.(text.includes("unknown option") ? text + OWN_OPTIONS_HINT : text, write),
  });
}

function run(tasks: string, words: string[], flags: GatewayFlags & { recipe?: string }): Promise<void> {
  const options = { ...optionsGiven(flags, OPTIONS), ...(words.length > 0 && { command: words }) };
  const { recipe, url, key } = flags;
  return runToEnd(
    (preparation) => Batch.open({ tasks, options, recipe, url, key }, preparation),
    [tasks, recipe],
  );
}

// Every option of a run: the recipe's, the rules', and those that concern only the process that starts it.

import { PROFILE_NAMES, sideCallsOf } from "../agents/profiles/profile.js";
import { BadInputError } from "../errors/bad-input.js";
import { BadValueError } from "../errors/bad-value.js";
import { PARENT_OPTION } from "../recipe/limits.js";
import {
  assignmentsIn,
  choice,
  count,
  many,
  number,
  type Option,
  type OptionValues,
  one,
  size,
  text,
  toggle,
} from "../recipe/option.js";
import { isPromptAlone, RECIPE_OPTIONS, type Recipe } from "../recipe/recipe.js";
import { RULE_OPTIONS, type Rules, rulesOf } from "../recipe/rules.js";
import { type Condition, conditionIn } from "../recipe/task-fields.js";
import { runNameSchema } from "../schemas/run.js";
import { TASK_FORMATS } from "../tasks/formats.js";

export const whereOption = (help: string): Option<Condition[]> => ({
  value: "<FIELD=VALUE>",
  help,
  fromText: (given, earlier = []) => [...earlier, parseCondition(given)],
  fromData: (data) => assignmentsIn(data).map(parseCondition),
});

export const TASK_OPTIONS = {
  limit: count("only the first so many tasks"),
  where: whereOption("only tasks whose field has this value"),
  format: choice("<format>", "the task file's, if its name misleads", TASK_FORMATS),
  skip_unsupported: toggle("leave out the Harbor tasks that cannot be run, such as those that need a GPU"),
  tasks_at: text("<key>", "the key that holds the list of tasks"),
  columns: many("<A,B,...>", "the columns of a table that has no header", (names) =>
    names.split(",").map((name) => name.trim()),
  ),
};

/** Which run is meant, and where its results go. `validate` and `regrade` never take these from a recipe's file. */
export const NAMING_OPTIONS = {
  name: one("<name>", "what to call this run", parseName),
  resume: toggle("continue the named run, or else the latest of these tasks and this agent"),
  out: one("<file>", "a line of JSON for each result (default: stdout, unless a terminal)", parseResultsPath),
};

export const FLOW_OPTIONS = {
  jobs: count("rollouts at once (default: one for each core; more with a model)"),
  min_reward: number("exit 3 if the mean is below this"),
  ...PARENT_OPTION,
};

export const LOG_OPTIONS = {
  max_log: size("cap on each log; its start and its end are kept (default: 16M)"),
  max_logs: size("cap on all logs in the state folder; the oldest go (default: 10G)"),
};

/** The keys of a recipe file. */
export const OPTIONS = {
  ...RECIPE_OPTIONS,
  profile: text("<name>", `${RECIPE_OPTIONS.profile.help}: ${PROFILE_NAMES.join(", ")}, or a JSON file`),
  ...RULE_OPTIONS,
  ...TASK_OPTIONS,
  ...NAMING_OPTIONS,
  ...FLOW_OPTIONS,
  ...LOG_OPTIONS,
  state: text("<folder>", "where rollouts, results and logs are kept (default: $REINS_STATE, or .reins)"),
};

export type Options = OptionValues<typeof OPTIONS> & Pick<Recipe, "folders">;

export const optionsWhere = (options: Options, isWanted: (key: string) => unknown): Options =>
  Object.fromEntries(Object.entries(options).filter(([key]) => isWanted(key)));

export function rulesFrom(options: Options, { needsUrl }: { needsUrl: boolean }): Rules {
  const sideCalls =
    options.profile === undefined ? [] : sideCallsOf(options.profile, options.folders?.profile);
  return { ...rulesOf(options, needsUrl), side_calls: sideCalls.length > 0 ? sideCalls : undefined };
}

export function requireModels(recipe: Recipe, { model, judge }: Rules): void {
  if (isPromptAlone(recipe) && !model)
    throw new BadInputError(
      "A --prompt with no command is one model call, so it needs --model and --model-url.",
    );
  if (recipe.match === "judge" && !judge)
    throw new BadInputError("--match judge needs --judge NAME and --judge-url URL.");
}

function parseName(given: string): string {
  if (runNameSchema.safeParse(given).success) return given;
  throw new BadValueError("Use 1 to 100 printable characters.");
}

function parseResultsPath(given: string): string {
  if (!/\.(csv|tsv|gz|parquet)$/i.test(given)) return given;
  throw new BadValueError(
    "Results are plain JSON Lines. For a table, use `reins export --format csv` afterwards.",
  );
}

function parseCondition(given: string): Condition {
  const condition = conditionIn(given);
  if (!condition) throw new BadValueError("Use FIELD=VALUE, such as level=hard.");
  return condition;
}

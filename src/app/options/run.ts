// The options that a run decides for itself, wherever its rollouts run.
import { InvalidArgumentError } from "commander";
import { sideCallsOf } from "../../agents/profiles/profile.js";
import { BadInputError } from "../../errors/bad-input.js";
import { parseCount, parseDuration, parseNumber, parseSize, parseUrl } from "../../recipe/quantities.js";
import type { Recipe } from "../../recipe/recipe.js";
import { type Condition, conditionIn } from "../../recipe/task-fields.js";
import { type Rules, runNameSchema, SAMPLES_MAX } from "../../schemas/run.js";
import { TASK_FORMATS } from "../../tasks/read.js";
import {
  assignmentsIn,
  choice,
  many,
  type OptionKind,
  type OptionValues,
  one,
  text,
  textOf,
  toggle,
} from "./option.js";
import { RECIPE_OPTIONS } from "./recipe.js";

export const whereOption = (help: string): OptionKind<Condition[]> => ({
  ...many("<FIELD=VALUE>", help, (given) => [parseCondition(given)]),
  fromData: (data) => assignmentsIn(data).map(parseCondition),
});

export const TASK_OPTIONS = {
  limit: one("<count>", "only the first so many tasks", parseCount(1)),
  where: whereOption("only tasks whose field has this value"),
  format: choice("<format>", "the task file's, if its name misleads", TASK_FORMATS),
  skip_unsupported: toggle("leave out the Harbor tasks that cannot be run, such as those that need a GPU"),
  tasks_at: text("<key>", "the key that holds the list of tasks"),
  columns: many("<A,B,...>", "the columns of a table that has no header", (names) =>
    names.split(",").map((name) => name.trim()),
  ),
};

export const FLOW_OPTIONS = {
  jobs: one("<count>", "rollouts at once (default: one for each core)", parseCount(1)),
  samples: one("<count>", "rollouts of each task (default: 1)", parseCount(1, SAMPLES_MAX)),
  retries: one("<count>", "further tries after an infrastructure fault (default: 0)", parseCount(0)),
  retry_failed: toggle("let --retries and --resume also repeat the agent's own failures"),
  max_faults: one("<count>", "faults in a row that stop the run; 0 for never (default: 20)", parseCount(0)),
  name: one("<name>", "what to call this run", parseName),
  resume: toggle("continue the named run, or else the latest of these tasks and this agent"),
  min_reward: one("<number>", "exit 3 if the mean is below this", parseNumber()),
  die_with_parent: toggle("stop when the process that started reins ends"),
};

export const LOG_OPTIONS = {
  max_log: one("<size>", "cap on each log; its start and its end are kept (default: 16M)", parseSize),
  max_logs: one("<size>", "cap on all logs in the state folder; the oldest go (default: 10G)", parseSize),
};

export const FILE_OPTIONS = {
  out: one("<file>", "a line of JSON for each result (default: stdout, unless a terminal)", parseResultsPath),
  state: text("<folder>", "where rollouts, results and logs are kept (default: $REINS_STATE, or .reins)"),
  ...LOG_OPTIONS,
};

export const MODEL_OPTIONS = {
  model: text("<name>", "the model that answers every call, through a recording proxy"),
  model_url: one(
    "<url>",
    "its server, such as http://localhost:8000/v1; its key is $REINS_MODEL_KEY",
    parseUrl,
  ),
  model_api: choice("<api>", "chat translates every API to chat completions (default: native)", [
    "native",
    "chat",
  ]),
  model_patience: one(
    "<duration>",
    "how long calls wait for a server that has stopped answering (default: 10m)",
    parseDuration,
  ),
  train: toggle("ask the server for token ids and log probabilities"),
  temperature: one("<number>", "set in each request", parseNumber(0)),
  top_p: one("<number>", "set in each request", parseNumber(0, 1)),
  seed: one("<number>", "set in each request, plus the number of its sample", parseCount(0)),
  max_output_tokens: one("<count>", "lower what each request asks for to this", parseCount(1)),
  judge: text("<name>", "a second model, for the check or a simulated user"),
  judge_url: one("<url>", "its server; its key is $REINS_JUDGE_KEY", parseUrl),
};

export const BUDGET_OPTIONS = {
  model_concurrency: one("<count>", "calls at the server at once", parseCount(1)),
  max_calls: one("<count>", "stop an agent that wants more model calls than this", parseCount(1)),
  max_tokens: one("<count>", "stop an agent once its calls have used this many tokens", parseCount(1)),
  token_budget: one("<count>", "stop the run once its calls have used this many tokens", parseCount(1)),
  price: {
    ...one(
      "<IN,OUT[,CACHE_READ[,CACHE_WRITE]]>",
      "of a million tokens, which gives each row a cost",
      parsePrice,
    ),
    fromData: (data: unknown) =>
      parsePrice(
        [data]
          .flat()
          .map((part) => textOf(part, "two to four numbers"))
          .join(),
      ),
  },
};

/** The keys of a recipe file. */
export const OPTIONS = {
  ...RECIPE_OPTIONS,
  ...TASK_OPTIONS,
  ...FLOW_OPTIONS,
  ...FILE_OPTIONS,
  ...MODEL_OPTIONS,
  ...BUDGET_OPTIONS,
};

export type Options = OptionValues<typeof OPTIONS> & Pick<Recipe, "folders">;

/** A key goes only with an address that was given here. `needsUrl`: there are no registered servers to fall back on. */
export function rulesFrom(options: Options, { needsUrl }: { needsUrl: boolean }): Rules {
  const { samples, retries, retry_failed, max_faults, train, token_budget, max_calls, max_tokens, price } =
    options;
  const {
    model: name,
    model_url: url,
    model_api: api,
    model_concurrency: concurrency,
    judge,
    judge_url,
  } = options;
  const { temperature, top_p, seed, max_output_tokens } = options;
  const settings = { url, api, concurrency, temperature, top_p, seed, max_output_tokens };
  const needingModel = [
    ...Object.values(settings),
    ...(needsUrl ? [name, train || undefined, token_budget, max_calls, max_tokens, price] : []),
  ];
  if ((!name || (needsUrl && !url)) && needingModel.some((value) => value !== undefined))
    throw new BadInputError(
      `A model needs ${needsUrl ? "both --model NAME and --model-url URL" : "a name: --model NAME"}.`,
    );
  if (judge ? needsUrl && !judge_url : judge_url)
    throw new BadInputError("A judge needs both --judge NAME and --judge-url URL.");
  const sideCalls =
    options.profile === undefined ? [] : sideCallsOf(options.profile, options.folders?.profile);
  const { REINS_MODEL_KEY, REINS_JUDGE_KEY } = process.env;
  return {
    ...{ samples, retries, retry_failed, max_faults, train, token_budget, max_calls, max_tokens, price },
    side_calls: sideCalls.length > 0 ? sideCalls : undefined,
    model_patience_ms: options.model_patience,
    model: name ? { name, ...settings, key: url && REINS_MODEL_KEY } : undefined,
    judge: judge ? { name: judge, url: judge_url, key: judge_url && REINS_JUDGE_KEY } : undefined,
  };
}

function parseName(given: string): string {
  if (runNameSchema.safeParse(given).success) return given;
  throw new InvalidArgumentError("Use 1 to 100 printable characters.");
}

function parseResultsPath(given: string): string {
  if (!/\.(csv|tsv|gz|parquet)$/i.test(given)) return given;
  throw new InvalidArgumentError(
    "Results are plain JSON Lines. For a table, use `reins export --format csv` afterwards.",
  );
}

function parseCondition(given: string): Condition {
  const condition = conditionIn(given);
  if (!condition) throw new InvalidArgumentError("Use FIELD=VALUE, such as level=hard.");
  return condition;
}

function parsePrice(given: string): number[] {
  const prices = given.split(",").map((part) => parseNumber(0)(part.replace("$", "")));
  if (prices.length < 2 || prices.length > 4)
    throw new InvalidArgumentError("Use two to four numbers, such as 3,15 or 3,15,0.3,3.75.");
  return prices;
}

// What a run decides for itself, wherever its rollouts run: as options, and as the rules that a gateway is sent.

import * as z from "zod";
import { BadInputError } from "../errors/bad-input.js";
import { BadValueError } from "../errors/bad-value.js";
import {
  choice,
  count,
  describeOptions,
  duration,
  joined,
  keysOf,
  neutral,
  number,
  type OptionValues,
  type RuleOption,
  text,
  toggle,
  url,
} from "./option.js";
import { parseNumber } from "./quantities.js";
import { requestOption } from "./request-fields.js";
import { NAME_FIELDS } from "./task-name.js";

export const SAMPLES_MAX = 100_000;

/** Those that Reins can send token ids. proxy/token-servers has each. */
export const TOKEN_SERVERS = ["vllm", "llama.cpp"] as const;
export type TokenServerName = (typeof TOKEN_SERVERS)[number];

export const TRY_OPTIONS = {
  task_name: neutral({
    ...text("<field>", `what tasks are called (default: the first of ${NAME_FIELDS.join(", ")})`),
    schema: () => z.string().min(1).max(1000),
  }),
  samples: {
    ...count("rollouts of each task (default: 1)", 1, SAMPLES_MAX),
    describe: (samples = 1) => samples,
  },
  retries: neutral(count("further tries after an infrastructure fault (default: 0)", 0)),
  retry_failed: neutral(toggle("let retries and a resume also repeat the agent's own failures")),
  max_faults: neutral(count("faults in a row that stop the run; 0 for never (default: 20)", 0)),
};

/** These need a model. */
export const CALL_OPTIONS = {
  train: toggle("ask the server for token ids and log probabilities"),
  max_calls: count("stop an agent that wants more model calls than this"),
  max_tokens: count("stop an agent once its calls have used this many tokens"),
  token_budget: neutral(count("stop the run once its calls have used this many tokens")),
  price: neutral({
    ...joined(
      "<IN,OUT[,CACHE_READ[,CACHE_WRITE]]>",
      "of a million tokens, which gives each row a cost",
      "two to four numbers",
      parsePrice,
    ),
    schema: () => z.array(z.number().min(0)).min(2).max(4),
  }),
};

/** Each is a member of the rules' `model`, without the `model_` of its key. */
export const MODEL_SETTINGS = {
  // A broken server often comes back at another address.
  model_url: neutral(url("its server, such as http://localhost:8000/v1; its key is $REINS_MODEL_KEY")),
  model_api: {
    ...choice("<api>", "chat translates every API to chat completions (default: native)", ["native", "chat"]),
    describe: (api: unknown) => (api === "native" ? undefined : api),
  },
  model_concurrency: neutral(count("calls at the server at once")),
  model_context: {
    ...count("its context size, which a profile passes on (default: as its server lists it)"),
    value: "<tokens>",
  },
  temperature: number("set in each request", 0),
  top_p: number("set in each request", 0, 1),
  seed: {
    ...count("set in each request, plus the number of its sample", 0),
    value: "<number>",
    schema: () => z.int(),
  },
  max_output_tokens: count("lower what each request asks for to this"),
  request: requestOption,
  model_server: choice("<server>", "with --train, send it token ids, so that turns merge", TOKEN_SERVERS),
  model_log_probs: neutral(
    choice("<when>", "its log probabilities come this side of the temperature", ["before", "after"]),
  ),
};

export const MODEL_OPTIONS = {
  model: text("<name>", "the model that answers every call, through a recording proxy"),
  ...MODEL_SETTINGS,
  model_patience: neutral(
    duration("how long calls wait for a server that has stopped answering (default: 10m)"),
  ),
  judge: text("<name>", "a second model, for the check or a simulated user"),
  judge_url: neutral(url("its server; its key is $REINS_JUDGE_KEY")),
};

const PLAIN_RULES = { ...TRY_OPTIONS, ...CALL_OPTIONS };
export const RULE_OPTIONS = { ...PLAIN_RULES, ...MODEL_OPTIONS };

type RuleTable = Record<string, RuleOption<unknown>>;
type Member<Key> = Key extends `model_${infer Rest}` ? Rest : Key;
type Shape<Table extends RuleTable> = {
  [Key in keyof Table as Member<Key>]: z.ZodOptional<z.ZodType<ReturnType<Table[Key]["fromText"]>>>;
};

export const schemaOf = <Value>({ schema }: RuleOption<Value>): z.ZodType<Value> =>
  schema({
    boolean: z.boolean,
    enum: z.enum,
    int: z.int,
    number: z.number,
    record: z.record,
    string: z.string,
    unknown: z.unknown,
    url: z.url,
  });

const memberOf = (key: string): string => key.replace(/^model_/, "");

const shapeOf = <Table extends RuleTable>(table: Table): Shape<Table> =>
  Object.fromEntries(
    Object.entries(table).map(([key, option]) => [
      memberOf(key),
      schemaOf(option).optional().describe(option.help),
    ]),
  ) as Shape<Table>;

const access = {
  name: z.string().min(1),
  url: schemaOf(MODEL_SETTINGS.model_url)
    .optional()
    .describe("Default: the servers registered under its name"),
  key: z.string().optional().describe("Sent to `url` alone, and never shown again"),
};
const expandingName = (value: unknown): unknown => (typeof value === "string" ? { name: value } : value);

const modelSchema = z.strictObject({
  ...shapeOf(MODEL_SETTINGS),
  ...access,
  // Apart from `context`, so that a run can be resumed on a server that lists another size.
  listed_context: z.int().min(1).optional().describe("What its server lists, for want of a `context`"),
});

/** What `reins validate` can put in the agent's place. rollout/trials.ts has each. */
export const TRIALS = [
  "solution",
  "nothing",
  "conftest",
  "shadow",
  "start-up",
  "tools",
  "tests",
  "leftover",
  "history",
  "copy",
] as const;
export type Trial = (typeof TRIALS)[number];

export const rulesSchema = z.strictObject({
  ...shapeOf(PLAIN_RULES),
  model: z.preprocess(expandingName, modelSchema).optional(),
  judge: z.preprocess(expandingName, z.strictObject(access)).optional(),
  trial: z.enum(TRIALS).optional().describe("Takes the place of the recipe's agent"),
  job: z.string().min(1).max(80).optional().describe("Runs of one job are on one training curve"),
  step: z
    .int()
    .min(0)
    .optional()
    .describe("Its place on that curve. Default: the policy's version when each task is queued"),
  model_patience_ms: z
    .number()
    .min(0)
    .optional()
    .describe("How long calls wait out an outage. Default 10 minutes"),
  side_calls: z
    .array(z.string().min(1))
    .optional()
    .describe(
      "How the prompts of calls that are no part of the task begin. Default: as the agent's profile says",
    ),
});

export type Rules = z.output<typeof rulesSchema>;

/** A key goes only with an address that was given here. `needsUrl`: there are no registered servers to fall back on. */
export function rulesOf(options: OptionValues<typeof RULE_OPTIONS>, needsUrl: boolean): Rules {
  const { model: name, model_url, judge, judge_url } = options;
  const needingModel = keysOf({
    ...MODEL_SETTINGS,
    ...(needsUrl && { ...CALL_OPTIONS, model: MODEL_OPTIONS.model }),
  });
  if ((!name || (needsUrl && !model_url)) && needingModel.some((key) => (options[key] ?? false) !== false))
    throw new BadInputError(
      `A model needs ${needsUrl ? "both --model NAME and --model-url URL" : "a name: --model NAME"}.`,
    );
  if (needsUrl && options.model_server && !options.train)
    throw new BadInputError("--model-server builds prompts from token ids, so it needs --train.");
  if (judge ? needsUrl && !judge_url : judge_url)
    throw new BadInputError("A judge needs both --judge NAME and --judge-url URL.");
  const members = (table: RuleTable): object =>
    Object.fromEntries(keysOf(table).map((key) => [memberOf(key), Reflect.get(options, key)]));
  const { REINS_MODEL_KEY, REINS_JUDGE_KEY } = process.env;
  return {
    ...members(PLAIN_RULES),
    model_patience_ms: options.model_patience,
    model: name ? { name, ...members(MODEL_SETTINGS), key: model_url && REINS_MODEL_KEY } : undefined,
    judge: judge ? { name: judge, url: judge_url, key: judge_url && REINS_JUDGE_KEY } : undefined,
  };
}

/** The rules that could change a result, by their options' keys. */
export function decisiveRules({ model, judge, ...plain }: Rules): Record<string, unknown> {
  const settings = keysOf(MODEL_SETTINGS).map((key) => [key, Reflect.get(model ?? {}, memberOf(key))]);
  return describeOptions(
    { ...RULE_OPTIONS, trial: text("", "") },
    {
      ...plain,
      ...Object.fromEntries(settings),
      model: model?.name,
      judge: judge?.name,
    },
  );
}

function parsePrice(given: string): number[] {
  const prices = given.split(",").map((part) => parseNumber(0)(part.replace("$", "")));
  if (prices.length >= 2 && prices.length <= 4) return prices;
  throw new BadValueError("Use two to four numbers, such as 3,15 or 3,15,0.3,3.75.");
}

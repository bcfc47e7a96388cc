import * as z from "zod";
import { descriptionSchema, recipeReferenceSchema } from "../recipe/recipe.js";
import { lenient } from "./fields.js";

export const SAMPLES_MAX = 100_000;
/** Tasks times samples. All are queued at the start, and each takes a row on disk. */
export const ROLLOUTS_MAX = 2_000_000;
/** What people call the rollouts that were queued one by one, as a trainer does. */
export const QUEUE_NAME = "queue";

export const runNameSchema = z
  .string()
  .regex(/^(?!\.\.?$)[^\p{Cc}\p{Surrogate}]{1,100}$/u, "Use 1 to 100 printable characters");

const positive = z.int().min(1);

const accessSchema = z.strictObject({
  name: z.string().min(1),
  url: z
    .url({ protocol: /^https?$/ })
    .optional()
    .describe("Default: the servers registered under its name"),
  key: z.string().optional().describe("Sent to `url` alone, and never shown again"),
});

const modelSchema = accessSchema.extend({
  api: z.enum(["native", "chat"]).optional(),
  concurrency: positive.optional(),
  temperature: z.number().min(0).optional(),
  top_p: z.number().min(0).max(1).optional(),
  seed: z.int().optional(),
  max_output_tokens: positive.optional(),
});

const byName = (value: unknown): unknown => (typeof value === "string" ? { name: value } : value);

/** What a run decides for itself, whatever its recipe. */
export const rulesSchema = z.strictObject({
  samples: positive.max(SAMPLES_MAX).optional().describe("Rollouts of each task. Default 1"),
  retries: z.int().min(0).optional().describe("Further tries after an infrastructure fault. Default 0"),
  retry_failed: z.boolean().optional().describe("Also repeat the agent's own failures"),
  max_faults: z.int().min(0).optional().describe("Faults in a row that stop the run. Default 20; 0 is never"),
  train: z.boolean().optional().describe("Ask for token ids and log probabilities"),
  model: z.preprocess(byName, modelSchema).optional(),
  judge: z.preprocess(byName, accessSchema).optional(),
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
  token_budget: positive.optional(),
  max_calls: positive.optional(),
  max_tokens: positive.optional(),
  price: z
    .array(z.number().min(0))
    .min(2)
    .max(4)
    .optional()
    .describe("Of a million tokens: in, out, and then perhaps read from the cache and written to it"),
});

export type Rules = z.output<typeof rulesSchema>;

/** A controller's recipe, as its gateway knows it. */
export const offeredRecipeSchema = recipeReferenceSchema.extend({
  description: descriptionSchema,
  defaults: rulesSchema.describe("What its file says of a run"),
});

export type OfferedRecipe = z.output<typeof offeredRecipeSchema>;

export const runRequestSchema = rulesSchema.extend({
  name: runNameSchema.optional(),
  recipe: z.string().min(1).max(256).describe("The name of a recipe that a controller has loaded"),
  digest: z.string().max(64).optional().describe("Default: that of the recipe as it was last loaded"),
  resume: z
    .boolean()
    .optional()
    .describe("true continues a run and repeats its faults; false refuses a name that exists"),
  source: z
    .strictObject({ file: z.string().max(4096), digest: z.string().max(64), count: positive })
    .optional()
    .describe("For tasks that are sent in parts: the run is not done until `count` have come"),
  regrades: z.string().optional().describe("The run whose saved outputs its recipe scores again"),
});

export type RunRequest = z.output<typeof runRequestSchema>;

export const waitQuerySchema = z.object({
  after: lenient(z.int().min(0)).optional(),
  wait: lenient(z.number().min(0)).optional().describe("Seconds to wait for news, at most 60"),
});

export type WaitQuery = z.output<typeof waitQuerySchema>;

export interface Started {
  name: string;
  total: number;
  is_resumed: boolean;
  /** How many of its tasks the run has whole. */
  tasks: number;
}

/** Why a run launches nothing more, until it is resumed. */
export interface Stop {
  reason:
    | "interrupted"
    | "cancelled"
    | "faults"
    | "check_faults"
    | "token_budget"
    | "cannot_start"
    | "recipe_changed"
    | "model_outage"
    | "no_calls"
    | "no_token_ids"
    | "broken";
  message: string;
}

/** What a controller is told of a rollout's run. */
export const assignmentSchema = z.object({
  recipe: recipeReferenceSchema,
  model: z.string().nullable().describe("Null if the run has none"),
  judge: z.string().nullable(),
});

export type Assignment = z.output<typeof assignmentSchema>;

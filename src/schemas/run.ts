import * as z from "zod";
import { descriptionSchema, recipeReferenceSchema } from "../recipe/description.js";
import { rulesSchema } from "../recipe/rules.js";
import { lenient, lenientBoolean } from "./fields.js";

/** Tasks times samples. All are queued at the start, and each takes a row on disk. */
export const ROLLOUTS_MAX = 2_000_000;
/** What people call the rollouts that were queued one by one, as a trainer does. */
export const QUEUE_NAME = "queue";

export const runNameSchema = z
  .string()
  .regex(/^(?!\.\.?$)[^\p{Cc}\p{Surrogate}]{1,100}$/u, "Use 1 to 100 printable characters");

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
    .strictObject({ file: z.string().max(4096), digest: z.string().max(64), count: z.int().min(1) })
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

export const resultsQuerySchema = waitQuerySchema.extend({
  trajectories: lenientBoolean.optional().describe("Give each scored row of a training run its trajectories"),
});

export type ResultsQuery = z.output<typeof resultsQuerySchema>;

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
  model_context: z.int().optional().describe("In tokens, if it is known"),
  judge: z.string().nullable(),
  trial: rulesSchema.shape.trial,
});

export type Assignment = z.output<typeof assignmentSchema>;

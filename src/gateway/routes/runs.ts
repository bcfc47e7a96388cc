import * as z from "zod";
import { BATCH_LENGTH_MAX } from "../../http/decode.js";
import { disconnection } from "../../http/disconnection.js";
import { type Route, route } from "../../http/route.js";
import { RawJson } from "../../json/raw-json.js";
import { MODEL_SETTINGS, schemaOf } from "../../recipe/rules.js";
import type { StoreRuns } from "../../results/store-runs.js";
import {
  offeredRecipeSchema,
  resultsQuerySchema,
  runRequestSchema,
  waitQuerySchema,
} from "../../schemas/run.js";
import { refusingBadInput } from "./refusals.js";

const tasksSchema = z
  .custom<RawJson>(
    (value) =>
      value instanceof RawJson && value.kind === "array" && value.elements().length <= BATCH_LENGTH_MAX,
    `Expected a list of at most ${BATCH_LENGTH_MAX} tasks`,
  )
  .meta({ type: "array", description: "Any JSON values. Each is kept as it was sent." });

const startedSchema = z.object({ name: z.string(), total: z.int(), is_resumed: z.boolean(), tasks: z.int() });

/** None of these takes a command: a run only names a recipe, which its controllers load from their own files. */
export function runRoutes(runs: StoreRuns): Route[] {
  return [
    route({
      method: "GET",
      path: "/api/reins/recipes",
      summary: "List the recipes that the controllers have",
      answer: z.array(offeredRecipeSchema),
      handle: () => runs.recipes(),
    }),
    route({
      method: "POST",
      path: "/api/reins/runs",
      summary: "Start a run. Safe to repeat under one name, also with more tasks after the same ones",
      body: runRequestSchema.extend({ tasks: tasksSchema }),
      raw: ["tasks"],
      answer: startedSchema,
      handle: ({ body: { tasks, ...request } }) => runs.start(request, tasks.elements()),
    }),
    route({
      method: "POST",
      path: "/api/reins/runs/:name/tasks",
      summary: "Add tasks to a run. With first_index it is safe to repeat",
      body: z.strictObject({
        tasks: tasksSchema,
        first_index: z.int().min(0).optional(),
        model_url: schemaOf(MODEL_SETTINGS.model_url)
          .optional()
          .describe("The model's address, for these tasks alone"),
      }),
      raw: ["tasks"],
      answer: startedSchema,
      handle: ({ params, body }) =>
        runs.add(params.name, body.first_index, body.tasks.elements(), body.model_url),
    }),
    route({
      method: "GET",
      path: "/api/reins/runs/:name",
      summary: "Read a run's recipe and summary, or wait until they have changed",
      query: waitQuerySchema,
      handle: ({ params, query, incoming }) =>
        runs.status(params.name, query, disconnection(incoming).signal),
    }),
    route({
      method: "GET",
      path: "/api/reins/runs/:name/results",
      summary: "Wait for a run's final rows, in the order of ending",
      query: resultsQuerySchema,
      handle: ({ params, query, incoming }) =>
        runs.results(params.name, query, disconnection(incoming).signal),
    }),
    route({
      method: "POST",
      path: "/api/reins/runs/:name/interrupt",
      summary: "Stop what is running, and leave the rest queued for a resume",
      status: 204,
      handle: ({ params }) => runs.interrupt(params.name),
    }),
    route({
      method: "POST",
      path: "/api/reins/runs/:name/cancel",
      summary: "Cancel a whole run, or the tasks with these indexes, or one sample of those",
      body: z
        .strictObject({
          tasks: z.array(z.int().min(0)).max(BATCH_LENGTH_MAX).optional(),
          sample: z.int().min(0).optional(),
        })
        .optional(),
      async handle({ params, body }) {
        await runs.cancel(params.name, body?.tasks, body?.sample);
        return runs.status(params.name);
      },
    }),
    route({
      method: "POST",
      path: "/api/reins/runs/:name/taken",
      summary: "Say how stale a task's group was when the trainer took it, for its job's curve",
      body: z.strictObject({
        task: z.int().min(0),
        staleness: z
          .int()
          .min(0)
          .max(2 ** 31),
      }),
      status: 204,
      handle: ({ params, body }) => runs.noteTaken(params.name, body.task, body.staleness),
    }),
  ].map(refusingBadInput);
}

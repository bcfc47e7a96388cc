import * as z from "zod";
import { Answer, listAnswer } from "../../http/answers.js";
import { validated } from "../../http/errors.js";
import { type Route, route } from "../../http/route.js";
import type { Inspector } from "../../results/inspector.js";
import { compareQuerySchema, gridQuerySchema, reportQuerySchema } from "../../schemas/evaluation.js";
import * as Wire from "../../schemas/inspection.js";
import { jobQuerySchema } from "../../schemas/job.js";
import { LOG_NAMES } from "../../schemas/logs.js";
import { refusingBadInput } from "./refusals.js";

const EXPORT_TYPES: Record<string, string> = {
  csv: "text/csv; charset=utf-8",
  parquet: "application/vnd.apache.parquet",
};

/** What the dashboard needs. Nothing here but Cancel changes anything. */
export function viewingRoutes(inspector: Inspector): Route[] {
  return [
    route({
      method: "GET",
      path: "/api/reins/overview",
      summary: "Read the runs' progress, and one run's plots and failures",
      query: Wire.overviewQuerySchema,
      handle: ({ query }) => inspector.overview(query),
    }),
    route({
      method: "GET",
      path: "/api/reins/rollouts",
      summary: "Filter, search and sort one run's rollouts",
      query: Wire.listQuerySchema,
      handle: ({ query }) => inspector.list(query),
    }),
    route({
      method: "GET",
      path: "/api/reins/rollouts/:id",
      summary: "Read a rollout with its outcome, by a unique start of its id or its task's number or name",
      query: Wire.lookupQuerySchema,
      handle: ({ params, query }) => inspector.detail(params.id, query),
    }),
    route({
      method: "GET",
      path: "/api/reins/rollouts/:id/steps",
      summary: "Read a rollout's model calls and events as a conversation",
      query: Wire.offsetQuerySchema,
      handle: ({ params, query }) => inspector.steps(params.id, Math.max(query.offset, 0), query),
    }),
    route({
      method: "GET",
      path: "/api/reins/rollouts/:id/diff",
      summary: "Read what a rollout's agent changed, file by file",
      handle: ({ params }) => inspector.diff(params.id),
    }),
    route({
      method: "GET",
      path: "/api/reins/rollouts/:id/trajectories",
      summary: "Read a rollout's calls, merged into sequences of tokens with a loss mask",
      handle: ({ params }) => listAnswer(inspector.trajectories(params.id)),
    }),
    route({
      method: "GET",
      path: "/api/reins/rollouts/:id/logs/:name",
      summary: "Read part of a rollout's log. A negative offset counts from its end",
      query: Wire.offsetQuerySchema,
      handle: ({ params, query }) =>
        inspector.log(
          params.id,
          validated(z.enum(LOG_NAMES), params.name, "path", "name"),
          query.offset,
          query,
        ),
    }),
    route({
      method: "GET",
      path: "/api/reins/report",
      summary: "Read a run's summary, also for each value of a field",
      query: reportQuerySchema,
      handle: ({ query }) => inspector.report(query),
    }),
    route({
      method: "GET",
      path: "/api/reins/compare",
      summary: "Compare two runs, paired by task",
      query: compareQuerySchema,
      handle: ({ query }) => inspector.compare(query),
    }),
    route({
      method: "GET",
      path: "/api/reins/grid",
      summary: "Read a page of a run's tasks, each with the scores of its samples",
      query: gridQuerySchema,
      handle: ({ query }) => inspector.grid(query),
    }),
    route({
      method: "GET",
      path: "/api/reins/job",
      summary: "Read a training job's figures by step, with those of its validation",
      query: jobQuerySchema,
      handle: ({ query }) => inspector.job(query.job),
    }),
    route({
      method: "GET",
      path: "/api/reins/export",
      summary: "Stream a run's results, or its triplets",
      query: Wire.exportQuerySchema,
      async handle({ query }) {
        const type = EXPORT_TYPES[query.format] ?? "application/jsonl; charset=utf-8";
        return new Answer(await inspector.export(query), { "content-type": type });
      },
    }),
  ].map(refusingBadInput);
}

export function pruneRoute(inspector: Inspector): Route {
  return refusingBadInput(
    route({
      method: "POST",
      path: "/api/reins/prune",
      summary: "Remove finished runs and rollouts, with their logs",
      body: Wire.pruneRequestSchema,
      handle: ({ body }) => inspector.prune(body),
    }),
  );
}

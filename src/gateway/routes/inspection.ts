import * as z from "zod";
import { Answer } from "../../http/answers.js";
import { HttpError, validated } from "../../http/errors.js";
import { type Route, route } from "../../http/route.js";
import type { Inspector } from "../../results/inspector.js";
import { NotFoundError } from "../../results/names.js";
import { BadInputError } from "../../rollout/bad-input.js";
import * as Wire from "../../rollout/inspection.js";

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
      summary: "Read a rollout with its outcome, by a unique start of its id",
      handle: ({ params }) => inspector.detail(params.id),
    }),
    route({
      method: "GET",
      path: "/api/reins/rollouts/:id/steps",
      summary: "Read a rollout's model calls and events as a conversation",
      query: Wire.offsetQuerySchema,
      handle: ({ params, query }) => inspector.steps(params.id, Math.max(query.offset, 0)),
    }),
    route({
      method: "GET",
      path: "/api/reins/rollouts/:id/logs/:name",
      summary: "Read part of a rollout's log. A negative offset counts from its end",
      query: Wire.offsetQuerySchema,
      handle: ({ params, query }) =>
        inspector.log(
          params.id,
          validated(z.enum(Wire.LOG_NAMES), params.name, "path", "name"),
          query.offset,
        ),
    }),
    route({
      method: "GET",
      path: "/api/reins/export",
      summary: "Stream a run's results, or its triplets",
      query: Wire.exportQuerySchema,
      async handle({ query }) {
        const type = query.format === "csv" ? "text/csv" : "application/jsonl";
        return new Answer(await inspector.export(query), { "content-type": `${type}; charset=utf-8` });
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

function refusingBadInput(declared: Route): Route {
  return {
    ...declared,
    async handle(request) {
      try {
        return await declared.handle(request);
      } catch (error) {
        if (!(error instanceof BadInputError)) throw error;
        throw new HttpError(error instanceof NotFoundError ? 404 : 409, error.message);
      }
    },
  };
}

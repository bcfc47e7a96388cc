import * as z from "zod";
import type { Access } from "../../http/access.js";
import { disconnection } from "../../http/disconnection.js";
import { rolloutNotFound } from "../../http/errors.js";
import { type Route, route } from "../../http/route.js";
import {
  type ClaimAnswer,
  cancelResultSchema,
  claimAnswerSchema,
  claimRequestSchema,
  controllerSchema,
  type ReportAnswer,
  reportAnswerSchema,
  syncAnswerSchema,
  syncRequestSchema,
  tokenSchema,
} from "../../rollout/claim.js";
import { reportSchema } from "../../rollout/report.js";
import { STATES } from "../../rollout/states.js";
import type { Store } from "../../store/store.js";
import { Dispatch } from "../dispatch.js";

export function claimRoutes(store: Store, access: Access): Route[] {
  const dispatch = new Dispatch(store);
  return [
    route({
      method: "POST",
      path: "/api/reins/sync",
      summary: "Renew a controller's leases, and wait for work or for rollouts that it must stop",
      body: syncRequestSchema,
      answer: syncAnswerSchema,
      handle: ({ body, incoming }) => dispatch.sync(body, disconnection(incoming).signal),
    }),
    route({
      method: "GET",
      path: "/api/reins/controllers",
      summary: "List the controllers heard from in the last day",
      answer: z.array(controllerSchema),
      handle: () => store.controllers.all(),
    }),
    route({
      method: "POST",
      path: "/api/reins/rollouts/:id/claim",
      summary: "Claim a rollout under a lease",
      body: claimRequestSchema,
      answer: claimAnswerSchema,
      handle: ({ params: { id }, body: { token, ...lease } }) =>
        store.write((): ClaimAnswer => {
          const result = store.claims.claim(id, token, lease);
          if (result !== "claimed") return { result };
          return {
            result,
            rollout: store.rollouts.get(id) ?? rolloutNotFound(id),
            agent_key: access.agentKey(id),
            inherited_claimed_at: store.claims.inheritedAt(id),
          };
        }),
    }),
    route({
      method: "GET",
      path: "/api/reins/rollouts/:id/claim",
      summary: "Read back which token holds a rollout",
      answer: z.object({ state: z.enum(STATES), token: z.string().nullable() }),
      handle({ params: { id } }) {
        const { state, claim_token } = store.rollouts.head(id) ?? rolloutNotFound(id);
        return { state, token: claim_token };
      },
    }),
    route({
      method: "POST",
      path: "/api/reins/rollouts/:id/note",
      summary: "Say why a claimed rollout is waiting",
      body: z.object({ token: tokenSchema, note: z.string().nullable() }),
      status: 204,
      handle: ({ params, body }) => store.write(() => store.claims.note(params.id, body.token, body.note)),
    }),
    route({
      method: "POST",
      path: "/api/reins/rollouts/:id/report",
      summary: "Report how a claimed rollout ended",
      body: z.object({ token: tokenSchema, report: reportSchema }),
      answer: reportAnswerSchema,
      handle: ({ params: { id }, body }) =>
        store.write(
          (): ReportAnswer => ({
            result: store.claims.finish(id, body.token, body.report),
            has_reward: store.events.evidence(id).reward !== null,
          }),
        ),
    }),
    cancelRoute(store),
  ];
}

export const cancelRoute = (store: Store): Route =>
  route({
    method: "POST",
    path: "/api/reins/rollouts/:id/cancel",
    summary: "Fail a queued rollout, or have a running one stopped",
    answer: z.object({ result: cancelResultSchema }),
    handle: ({ params }) => store.write(() => ({ result: store.rollouts.cancel(params.id) })),
  });

import * as z from "zod";
import type { Access } from "../../http/access.js";
import { disconnection } from "../../http/disconnection.js";
import { rolloutNotFound } from "../../http/errors.js";
import { type Route, route } from "../../http/route.js";
import type { ModelProxy } from "../../proxy/proxy.js";
import { assignmentOf, takeRecipe } from "../../runs/offers.js";
import { takeOutageEvidence } from "../../runs/outages.js";
import { takeReport } from "../../runs/reports.js";
import {
  type ClaimAnswer,
  cancelResultSchema,
  claimAnswerSchema,
  claimRequestSchema,
  controllerSchema,
  type LogPart,
  logPartsSchema,
  outageEvidenceSchema,
  type ReportAnswer,
  reportAnswerSchema,
  syncAnswerSchema,
  syncRequestSchema,
  tokenSchema,
} from "../../schemas/claim.js";
import type { ModelAccess } from "../../schemas/model.js";
import { rolloutSchema } from "../../schemas/rollout.js";
import { type Assignment, assignmentSchema, offeredRecipeSchema } from "../../schemas/run.js";
import { STATES } from "../../schemas/states.js";
import { callEvidenceSchema } from "../../scoring/calls.js";
import { controllerReportSchema } from "../../scoring/evidence.js";
import { withSteps } from "../../store/formats/3-evidence.js";
import type { Logs } from "../../store/logs.js";
import { GATEWAY_RUN } from "../../store/rows.js";
import type { Store } from "../../store/store.js";
import { Dispatch } from "../dispatch.js";
import { unpackFiles } from "../received-files.js";
import { withLogsHere } from "../received-logs.js";

export interface ClaimDependencies {
  store: Store;
  access: Access;
  proxy: ModelProxy;
  logs: Logs;
  /** The gateway's own. */
  defaultModel: ModelAccess | undefined;
}

export function claimRoutes({ store, access, proxy, logs, defaultModel }: ClaimDependencies): Route[] {
  const dispatch = new Dispatch(store);

  function assignment(id: string): Assignment | null {
    const runId = store.rollouts.head(id)?.run ?? GATEWAY_RUN;
    const run = runId === GATEWAY_RUN ? undefined : store.runs.get(runId);
    if (!run) return null;
    const isServed =
      run.rules.train ||
      defaultModel?.url ||
      store.models.all().some(({ model }) => model === defaultModel?.name);
    return assignmentOf(run, isServed ? defaultModel?.name : undefined);
  }

  /** False unless the token has claimed the rollout. */
  function receive(id: string, token: string, parts: readonly LogPart[]): boolean {
    if (store.rollouts.head(id)?.claim_token !== token) return false;
    for (const { name, offset, base64 } of parts)
      logs.receive(id, name, offset, Buffer.from(base64, "base64"));
    return true;
  }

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
      method: "POST",
      path: "/api/reins/recipes",
      summary: "Describe a controller's recipes. Nothing in a description is ever run",
      body: z.array(offeredRecipeSchema).max(1000),
      status: 204,
      handle: ({ body }) =>
        store.write(() => {
          for (const recipe of body) takeRecipe(store, recipe);
        }),
    }),
    route({
      method: "GET",
      path: "/api/reins/controllers",
      summary: "List the controllers heard from in the last day",
      answer: z.array(controllerSchema),
      handle: () => store.controllers.all(),
    }),
    route({
      method: "GET",
      path: "/api/reins/rollouts/:id/preview",
      summary: "Read a queued rollout and its recipe, to fetch its images before claiming it",
      answer: z.object({ rollout: rolloutSchema, assignment: assignmentSchema.nullable() }),
      handle({ params: { id } }) {
        const rollout = store.rollouts.get(id);
        return rollout?.status.state === "queuing"
          ? { rollout, assignment: assignment(id) }
          : rolloutNotFound(id);
      },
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
            scripts_key: access.scriptsKey(id),
            patience_ms: proxy.patienceMs(store.rollouts.head(id) ?? rolloutNotFound(id)) ?? null,
            assignment: assignment(id),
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
      summary: "Say why a claimed rollout is waiting, or which stage it is in",
      body: z.object({
        token: tokenSchema,
        note: z.string().nullish(),
        stage: z.string().max(32).optional(),
      }),
      status: 204,
      handle: ({ params: { id }, body: { token, note, stage } }) =>
        store.write(() => {
          if (note !== undefined) store.claims.note(id, token, note);
          if (stage !== undefined) store.claims.noteStage(id, token, stage);
        }),
    }),
    route({
      method: "POST",
      path: "/api/reins/rollouts/:id/logs",
      summary: "Add to the logs of a claimed rollout",
      body: z.object({ token: tokenSchema, logs: logPartsSchema }),
      status: 204,
      handle: ({ params, body }) => void receive(params.id, body.token, body.logs),
    }),
    route({
      method: "POST",
      path: "/api/reins/rollouts/:id/give-up",
      summary: "End a forwarded model call whose agent has stopped waiting for it",
      body: z.object({ call: z.int(), wait_ms: z.number().min(0) }),
      answer: z.object({ is_judged: z.boolean().describe("False if the call was not in flight here") }),
      handle: async ({ params, body }) => ({
        is_judged: await proxy.giveUp(params.id, String(body.call), body.wait_ms),
      }),
    }),
    route({
      method: "POST",
      path: "/api/reins/rollouts/:id/report",
      summary: "Give the evidence of how a claimed rollout ended, with the last of its logs",
      body: z.object({
        token: tokenSchema,
        // A gateway is upgraded before its controllers.
        report: z.preprocess(withSteps, controllerReportSchema),
        logs: logPartsSchema.optional(),
        ...outageEvidenceSchema.shape,
      }),
      answer: reportAnswerSchema,
      async handle({
        params: { id },
        body: { token, report, logs: parts, ...outage },
      }): Promise<ReportAnswer> {
        const receivedAtMs = Date.now();
        const isHolder = receive(id, token, parts ?? []);
        if (isHolder) await proxy.settle(id);
        const hasLogs = isHolder && parts !== undefined;
        const filesBytes = hasLogs && report.details.files_dir ? await unpackFiles(store.folder, id) : 0;
        const reported = hasLogs ? withLogsHere(store.folder, id, report) : report;
        const answer = await store.write(() => {
          if (isHolder) takeOutageEvidence(store, id, outage, receivedAtMs, defaultModel?.url !== undefined);
          return takeReport(store, id, token, reported, proxy.evidence(id));
        });
        // If the store cannot be written, the next report says so.
        if (hasLogs)
          logs
            .keep(
              id,
              [...logs.sizesOf(id), ...(filesBytes ? [filesBytes] : [])],
              answer.verdict?.state === "failed",
            )
            .catch(() => {});
        return answer;
      },
    }),
    route({
      method: "GET",
      path: "/api/reins/rollouts/:id/activity",
      summary: "Read a rollout's last reward, and how its model calls went",
      answer: callEvidenceSchema,
      handle: ({ params }) => proxy.evidence(params.id),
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

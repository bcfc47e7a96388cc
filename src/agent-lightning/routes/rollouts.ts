import * as z from "zod";
import { listAnswer } from "../../http/answers.js";
import { HttpError, rolloutNotFound } from "../../http/errors.js";
import { type Route, route } from "../../http/route.js";
import { withoutFields } from "../../recipe/task-fields.js";
import { hiddenFieldsOf } from "../../runs/recipes.js";
import { lenientInt } from "../../schemas/fields.js";
import {
  configJson,
  newRolloutSchema,
  type Rollout,
  rolloutSchema,
  statusPatchSchema,
  terminalPageSchema,
} from "../../schemas/rollout.js";
import { STATES, type State } from "../../schemas/states.js";
import { TransitionError } from "../../store/rollouts.js";
import type { Store } from "../../store/store.js";
import { errorMessageOf } from "../wording.js";

export function rolloutRoutes(store: Store): Route[] {
  return [
    route({
      method: "POST",
      path: "/api/rollouts",
      summary: "Queue a batch of rollouts: all of them, or none",
      body: z.array(newRolloutSchema),
      raw: ["input", "metadata"],
      status: 201,
      answer: z.array(rolloutSchema),
      async handle({ body }) {
        const rollouts = await store.database.writeMany(() => store.rollouts.create(body));
        return listAnswer(
          rollouts.map((rollout) => ({ ...rollout, config: configJson(rollout.config) })),
          201,
        );
      },
    }),
    route({
      method: "GET",
      path: "/api/rollouts",
      summary: "List the oldest rollouts in some states",
      query: z.object({ state_in: z.array(z.enum(STATES)), limit: lenientInt.default(500) }),
      answer: z.array(rolloutSchema),
      handle: ({ query }) => listAnswer(stillIn(store, query.state_in, Math.max(query.limit, 0))),
    }),
    route({
      method: "GET",
      path: "/api/rollouts/terminal",
      summary: "Page through finished rollouts in the order they ended",
      query: z.object({ after: lenientInt.default(0), limit: lenientInt.default(1000) }),
      answer: terminalPageSchema,
      handle: ({ query }) => store.endings.page(Math.max(query.after, 0), Math.max(query.limit, 1)),
    }),
    route({
      method: "GET",
      path: "/api/rollouts/:id",
      summary: "Read a rollout, and which attempts have events",
      audience: "agent",
      answer: z.object({ rollout: rolloutSchema, attempts: z.array(z.string()) }),
      handle({ params: { id }, caller }) {
        const rollout = withAgentLightningError(store, store.rollouts.get(id) ?? rolloutNotFound(id));
        if (caller === "agent") rollout.input = withoutFields(rollout.input, hiddenFieldsOf(store, id));
        return { rollout, attempts: store.events.attempts(id) };
      },
    }),
    route({
      method: "PATCH",
      path: "/api/rollouts/:id",
      summary: "Change a rollout's status",
      body: z.object({ status: statusPatchSchema.nullish() }),
      answer: rolloutSchema,
      async handle({ params: { id }, body }) {
        try {
          const rollout = await store.write(() => store.rollouts.patch(id, body.status ?? {}));
          return withAgentLightningError(store, rollout ?? rolloutNotFound(id));
        } catch (error) {
          throw error instanceof TransitionError ? new HttpError(409, error.message) : error;
        }
      },
    }),
    route({
      method: "DELETE",
      path: "/api/rollouts/:id",
      summary: "Delete a rollout and its events, and stop it if it is running",
      status: 204,
      handle: ({ params }) => store.write(() => store.rollouts.delete(params.id)),
    }),
  ];
}

/** Each is read when its turn comes to be sent, by which time it may have moved on. */
function* stillIn(store: Store, states: readonly State[], limit: number): Generator<Rollout> {
  for (const id of store.rollouts.ids(states, limit)) {
    const rollout = store.rollouts.get(id);
    if (rollout && states.includes(rollout.status.state)) yield withAgentLightningError(store, rollout);
  }
}

function withAgentLightningError(store: Store, rollout: Rollout): Rollout {
  const { status } = rollout;
  const outcome = status.state === "failed" && store.endings.reportOf(rollout.rollout_id)?.outcome;
  if (outcome) status.error_message = errorMessageOf({ error: status.error_message, outcome });
  return rollout;
}

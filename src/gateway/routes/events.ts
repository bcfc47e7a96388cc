import * as z from "zod";
import { listAnswer } from "../../http/answers.js";
import { rolloutNotFound } from "../../http/errors.js";
import { type Route, route } from "../../http/route.js";
import { activitySchema, eventSchema, newEventSchema } from "../../rollout/event.js";
import type { Store } from "../../store/store.js";
import { asTriplets } from "../../trajectory/triplets.js";

export function eventRoutes(store: Store): Route[] {
  return [
    route({
      method: "POST",
      path: "/api/rollouts/:id/attempt/:attempt/events",
      summary: "Add an event, such as a reward",
      audience: "agent",
      body: newEventSchema,
      raw: ["data"],
      answer: eventSchema,
      handle: async ({ params: { id, attempt }, body }) =>
        (await store.write(() => store.events.append(id, attempt, body.event_type, body.data))) ??
        rolloutNotFound(id),
    }),
    route({
      method: "GET",
      path: "/api/rollouts/:id/events",
      summary: "List the events of a rollout's last attempt",
      audience: "agent",
      query: z.object({
        event_type: z.string().optional(),
        format: z.string().optional().describe("`triplet` trims them to token ids and rewards"),
      }),
      answer: z.array(eventSchema),
      handle({ params: { id }, query }) {
        if (!store.rollouts.head(id)) rolloutNotFound(id);
        const events = store.events.of(id, query.event_type);
        return listAnswer(query.format === "triplet" ? asTriplets(events) : events);
      },
    }),
    route({
      method: "GET",
      path: "/api/reins/rollouts/:id/activity",
      summary: "Read a rollout's last reward, and the sums of its model calls",
      answer: activitySchema,
      handle: ({ params }) => store.events.activity(params.id),
    }),
  ];
}

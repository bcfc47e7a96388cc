import * as z from "zod";
import { listAnswer } from "../../http/answers.js";
import { HttpError, rolloutNotFound } from "../../http/errors.js";
import { type Route, route } from "../../http/route.js";
import {
  eventSchema,
  MODEL_REQUEST,
  newEventSchema,
  type RolloutEvent,
  type StoredEvent,
} from "../../schemas/event.js";
import { lenientBoolean } from "../../schemas/fields.js";
import { AGENT_EVENT_BYTES_MAX, AGENT_EVENTS_MAX } from "../../store/activities.js";
import type { Store } from "../../store/store.js";
import { asTriplets } from "../triplets.js";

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
      async handle({ params: { id, attempt }, body: { event_type, data }, caller }) {
        const by = caller === "agent" ? caller : "operator";
        const event = await store.write(() =>
          by === "agent" &&
          !store.activities.admitFromAgent(id, Buffer.byteLength(attempt + event_type + data.text))
            ? "full"
            : store.events.append(id, attempt, event_type, data, by),
        );
        if (event !== "full") return event ?? rolloutNotFound(id);
        throw new HttpError(
          413,
          `An agent may post ${AGENT_EVENTS_MAX} events, of ${AGENT_EVENT_BYTES_MAX} bytes in all`,
        );
      },
    }),
    route({
      method: "GET",
      path: "/api/rollouts/:id/events",
      summary: "List the events of a rollout's last attempt",
      audience: "agent",
      query: z.object({
        event_type: z.string().optional(),
        format: z.string().optional().describe("`triplet` trims them to token ids and rewards"),
        include_routed_experts: lenientBoolean.default(true),
      }),
      answer: z.array(eventSchema),
      handle({ params: { id }, query }) {
        if (!store.rollouts.head(id)) rolloutNotFound(id);
        const read = (): Iterable<StoredEvent> => store.events.of(id, query.event_type);
        const isTriplets = query.format === "triplet";
        // The trainer takes a missing reward for 0, but it skips a rollout that has no triplets.
        const hasCalls = !(isTriplets && store.endings.isUnscored(id));
        return listAnswer(
          listed(isTriplets ? asTriplets(read) : read(), hasCalls, query.include_routed_experts),
        );
      },
    }),
  ];
}

async function* listed(
  events: Iterable<RolloutEvent> | AsyncIterable<RolloutEvent>,
  hasCalls: boolean,
  hasExperts: boolean,
): AsyncGenerator<RolloutEvent> {
  for await (const { event_type, rollout_id, attempt_id, timestamp, data } of events) {
    const event = { event_type, rollout_id, attempt_id, timestamp, data };
    if (event_type !== MODEL_REQUEST) yield event;
    else if (hasCalls)
      yield hasExperts ? event : { ...event, data: data.with({ routed_experts: undefined }) };
  }
}

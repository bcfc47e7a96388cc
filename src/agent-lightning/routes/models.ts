import * as z from "zod";
import { HttpError } from "../../http/errors.js";
import { type Route, route } from "../../http/route.js";
import type { Gate } from "../../proxy/gate.js";
import {
  modelSchema,
  type Pause,
  type ProxyState,
  pauseRequestSchema,
  proxyStateSchema,
} from "../../schemas/model.js";
import type { Store } from "../../store/store.js";

export function modelRoutes(store: Store, gate: Gate): Route[] {
  /** Saved, so that a restart in the middle of a weight update lets no call through. */
  async function setPause(pause: Pause | null): Promise<ProxyState> {
    gate.setPause(await store.write(() => store.models.setPause(pause)));
    return gate.state;
  }

  return [
    route({
      method: "POST",
      path: "/api/models",
      summary: "Register model servers, or update their versions",
      body: z.array(modelSchema),
      status: 201,
      answer: z.array(modelSchema),
      async handle({ body }) {
        await store.write(() => {
          for (const model of body) store.models.register(model);
        });
        return body;
      },
    }),
    route({
      method: "DELETE",
      path: "/api/models",
      summary: "Forget every model server, or those with this model's name or this endpoint",
      query: modelSchema.pick({ model: true, endpoint: true }).partial(),
      answer: z.object({ status: z.literal("ok") }),
      async handle({ query }) {
        const forgotten = await store.write(() => store.models.forget(query));
        if (forgotten === 0 && (query.model ?? query.endpoint) !== undefined)
          throw new HttpError(404, "No such server is registered");
        return { status: "ok" };
      },
    }),
    route({
      method: "POST",
      path: "/proxy/pause",
      summary: "Refuse new model calls, and let those in flight drain",
      body: pauseRequestSchema,
      answer: proxyStateSchema,
      handle: ({ body }) => setPause(body),
    }),
    route({
      method: "POST",
      path: "/proxy/resume",
      summary: "Accept model calls again",
      answer: proxyStateSchema,
      handle: () => setPause(null),
    }),
    route({
      method: "GET",
      path: "/proxy/state",
      summary: "Read whether the proxy is paused, and how many calls are in flight",
      answer: proxyStateSchema,
      handle: () => gate.state,
    }),
  ];
}

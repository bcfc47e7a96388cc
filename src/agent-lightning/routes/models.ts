import * as z from "zod";
import { type Route, route } from "../../http/route.js";
import type { Gate } from "../../proxy/gate.js";
import {
  modelSchema,
  type Pause,
  type ProxyState,
  pauseSchema,
  proxyStateSchema,
} from "../../schemas/model.js";
import type { Store } from "../../store/store.js";

export function modelRoutes(store: Store, gate: Gate): Route[] {
  /** Saved, so that a restart in the middle of a weight update lets no call through. */
  async function setPause(pause: Pause | null): Promise<ProxyState> {
    await store.write(() => store.models.setPause(pause));
    gate.setPause(pause);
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
      summary: "Forget every model server",
      answer: z.object({ status: z.literal("ok") }),
      async handle() {
        await store.write(() => store.models.forgetAll());
        return { status: "ok" };
      },
    }),
    route({
      method: "POST",
      path: "/proxy/pause",
      summary: "Refuse new model calls, and let those in flight drain",
      body: pauseSchema,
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

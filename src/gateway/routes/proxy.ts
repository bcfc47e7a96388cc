import { type Access, offers } from "../../http/access.js";
import { HttpError, rolloutNotFound } from "../../http/errors.js";
import { ANSWERED, type Route, type RouteRequest, route } from "../../http/route.js";
import type { Dialect } from "../../proxy/dialects/dialect.js";
import { GEMINI_DIALECTS, generateContent } from "../../proxy/dialects/gemini.js";
import { DIALECTS } from "../../proxy/dialects/index.js";
import type { AgentRequest } from "../../proxy/order.js";
import type { ModelProxy } from "../../proxy/proxy.js";
import type { Store } from "../../store/store.js";

const BASE = "/proxy/rollout/:id/attempt/:attempt/mode/:mode";

/** How each vendor describes a model. */
const MODEL_SHAPES = {
  openai: (id: string) => ({ id, object: "model", created: 0, owned_by: "reins" }),
  anthropic: (id: string) => ({ id, type: "model", display_name: id, created_at: "1970-01-01T00:00:00Z" }),
};

type ProxyRequest = RouteRequest<"id" | "attempt" | "mode">;

export function proxyRoutes(store: Store, proxy: ModelProxy, access: Access): Route[] {
  function placeOf({ params: { id, mode } }: ProxyRequest): Pick<AgentRequest, "head" | "mode"> {
    if (mode !== "train" && mode !== "val" && mode !== "judge")
      throw new HttpError(404, `Unsupported proxy mode: ${mode}`);
    return { mode, head: store.rollouts.head(id) ?? rolloutNotFound(id) };
  }

  async function forward(
    request: ProxyRequest,
    dialect: Dialect,
    name: string | undefined,
  ): Promise<unknown> {
    const { params, incoming, outgoing, caller } = request;
    const { head, mode } = placeOf(request);
    const hasScriptsKey =
      mode === "judge" && (caller !== "agent" || offers(incoming.headers, access.scriptsKey(head.id)));
    await proxy.forward({
      head,
      mode,
      hasScriptsKey,
      attemptId: params.attempt,
      dialect,
      name,
      incoming,
      outgoing,
    });
    return ANSWERED;
  }

  function namesFor(request: ProxyRequest): string[] {
    const { head, mode } = placeOf(request);
    return proxy.modelNames(head, mode);
  }

  const calls = DIALECTS.map((dialect) =>
    route({
      method: dialect.method ?? "POST",
      path: `${BASE}/${dialect.vendor}/v1/${dialect.path}` as `${typeof BASE}/:name`,
      summary: dialect.summary,
      audience: "agent",
      handle(request) {
        const { name = "none" } = request.params;
        // It becomes part of a path that is sent with the model's key.
        if (!/^[\w-]+$/.test(name)) throw new HttpError(404, "No response has such an id");
        return forward(request, dialect, name);
      },
    }),
  );
  const gemini = route({
    method: "POST",
    path: `${BASE}/gemini/:version/models/:call`,
    isOpenEnded: true,
    summary: generateContent.summary,
    audience: "agent",
    handle(request) {
      const [, model, operation = ""] = /^(.*):(\w+)$/s.exec(request.params.call) ?? [];
      const dialect = GEMINI_DIALECTS.get(operation);
      if (!dialect)
        throw new HttpError(404, `Of Gemini's API, Reins has only ${[...GEMINI_DIALECTS.keys()].join(", ")}`);
      if (dialect.isStream && !/[?&]alt=sse\b/.test(request.incoming.url ?? ""))
        throw new HttpError(400, "Reins streams only with alt=sse");
      return forward(request, dialect, model);
    },
  });
  const models = Object.entries(MODEL_SHAPES).flatMap(([vendor, shape]) => [
    route({
      method: "GET",
      path: `${BASE}/${vendor}/v1/models` as typeof BASE,
      summary: "List the models that answer",
      audience: "agent",
      handle(request) {
        const names = namesFor(request);
        const page =
          vendor === "openai"
            ? { object: "list" }
            : { has_more: false, first_id: names[0], last_id: names.at(-1) };
        return { ...page, data: names.map((name) => shape(name)) };
      },
    }),
    route({
      method: "GET",
      path: `${BASE}/${vendor}/v1/models/:name` as `${typeof BASE}/:name`,
      isOpenEnded: true,
      summary: "Describe the model that answers a call which gives this name",
      audience: "agent",
      handle(request) {
        const names = namesFor(request);
        return shape(names.find((name) => name === request.params.name) ?? names[0] ?? request.params.name);
      },
    }),
  ]);
  return [...calls, gemini, ...models];
}

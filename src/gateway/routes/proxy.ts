import type { Api, Operation } from "../../apis/api.js";
import { APIS } from "../../apis/index.js";
import { type Access, offers } from "../../http/access.js";
import { HttpError, rolloutNotFound } from "../../http/errors.js";
import { ANSWERED, type Route, type RouteRequest, route } from "../../http/route.js";
import type { ModelProxy } from "../../proxy/proxy.js";
import type { AgentRequest } from "../../proxy/upstream-request.js";
import type { Store } from "../../store/store.js";

const BASE = "/proxy/rollout/:id/attempt/:attempt/mode/:mode";

/** A model's name may have slashes in it, so one route serves all the operations that have it in their path. */
const MODEL_PATH = "models/{model}:";

type ProxyRequest = RouteRequest<"id" | "attempt" | "mode">;

export function proxyRoutes(store: Store, proxy: ModelProxy, access: Access): Route[] {
  function rolloutOf({ params: { id, mode } }: ProxyRequest): Pick<AgentRequest, "head" | "mode"> {
    if (mode !== "train" && mode !== "val" && mode !== "judge")
      throw new HttpError(404, `Unsupported proxy mode: ${mode}`);
    return { mode, head: store.rollouts.head(id) ?? rolloutNotFound(id) };
  }

  async function forward(
    request: ProxyRequest,
    api: Api,
    operation: Operation,
    name: string | undefined,
  ): Promise<unknown> {
    const { params, incoming, outgoing, caller } = request;
    const { head, mode } = rolloutOf(request);
    const hasScriptsKey =
      mode === "judge" && (caller !== "agent" || offers(incoming.headers, access.scriptsKey(head.id)));
    await proxy.forward({
      head,
      mode,
      hasScriptsKey,
      attemptId: params.attempt,
      api,
      operation,
      name,
      incoming,
      outgoing,
    });
    return ANSWERED;
  }

  function namesFor(request: ProxyRequest): string[] {
    const { head, mode } = rolloutOf(request);
    return proxy.modelNames(head, mode);
  }

  const operationRoute = (api: Api, operation: Operation): Route =>
    route({
      method: operation.method ?? "POST",
      path: `${BASE}/${api.base}/${operation.path}` as `${typeof BASE}/:name`,
      summary: operation.summary,
      audience: "agent",
      handle(request) {
        const { name = "none" } = request.params;
        // It becomes part of a path that is sent with the model's key.
        if (!/^[\w-]+$/.test(name)) throw new HttpError(404, "No response has such an id");
        return forward(request, api, operation, name);
      },
    });

  const modelPathRoute = (api: Api, operations: readonly Operation[]): Route =>
    route({
      method: "POST",
      path: `${BASE}/${api.base}/models/:call` as `${typeof BASE}/:call`,
      isOpenEnded: true,
      summary: operations[0]?.summary ?? "",
      audience: "agent",
      handle(request) {
        const [, model, verb = ""] = /^(.*):(\w+)$/s.exec(request.params.call) ?? [];
        const verbs = operations.map(({ path }) => path.slice(MODEL_PATH.length));
        const operation = operations[verbs.indexOf(verb)];
        if (!operation) throw new HttpError(404, `Of this API, Reins has only ${verbs.join(", ")}`);
        if (operation.isStream && !/[?&]alt=sse\b/.test(request.incoming.url ?? ""))
          throw new HttpError(400, "Reins streams only with alt=sse");
        return forward(request, api, operation, model);
      },
    });

  const modelRoutes = (base: string, { describe, page }: NonNullable<Api["models"]>): Route[] => [
    route({
      method: "GET",
      path: `${BASE}/${base}/models` as typeof BASE,
      summary: "List the models that answer",
      audience: "agent",
      handle(request) {
        const names = namesFor(request);
        return { ...page(names), data: names.map((name) => describe(name)) };
      },
    }),
    route({
      method: "GET",
      path: `${BASE}/${base}/models/:name` as `${typeof BASE}/:name`,
      isOpenEnded: true,
      summary: "Describe the model that answers a call which gives this name",
      audience: "agent",
      handle(request) {
        const names = namesFor(request);
        return describe(
          names.find((name) => name === request.params.name) ?? names[0] ?? request.params.name,
        );
      },
    }),
  ];

  // Chat completions first, since routes are tried in order.
  return APIS.toReversed().flatMap((api) => {
    const withModel = api.operations.filter(({ path }) => path.startsWith(MODEL_PATH));
    return [
      ...api.operations.filter((each) => !withModel.includes(each)).map((each) => operationRoute(api, each)),
      ...(withModel.length > 0 ? [modelPathRoute(api, withModel)] : []),
      ...(api.models ? modelRoutes(api.base, api.models) : []),
    ];
  });
}

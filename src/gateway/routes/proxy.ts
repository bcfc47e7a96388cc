import type { IncomingMessage } from "node:http";
import { readJson } from "../../http/body.js";
import { HttpError, rolloutNotFound } from "../../http/errors.js";
import { ANSWERED, type Route, route } from "../../http/route.js";
import type { RawJson } from "../../json/raw-json.js";
import { DIALECTS } from "../../proxy/dialects/index.js";
import type { ModelProxy } from "../../proxy/proxy.js";
import type { Store } from "../../store/store.js";

const BASE = "/proxy/rollout/:id/attempt/:attempt/mode/:mode";

export function proxyRoutes(store: Store, proxy: ModelProxy): Route[] {
  const calls = DIALECTS.map((dialect) =>
    route({
      method: "POST",
      path: `${BASE}/${dialect.vendor}/v1/${dialect.path}` as typeof BASE,
      summary: dialect.summary,
      audience: "agent",
      async handle({ params: { id, attempt, mode }, incoming, outgoing }) {
        if (mode !== "train" && mode !== "val") throw new HttpError(404, `Unsupported proxy mode: ${mode}`);
        if (!store.rollouts.head(id)) rolloutNotFound(id);
        // In a callback, so that this function does not hold the text while the model thinks.
        const prepared = await readRequest(incoming).then((asked) => proxy.prepare(asked, dialect, mode));
        await proxy.forward({ rolloutId: id, attemptId: attempt, dialect, prepared, incoming, outgoing });
        return ANSWERED;
      },
    }),
  );
  const models = route({
    method: "GET",
    path: `${BASE}/openai/v1/models`,
    summary: "List the one model that answers, whichever an agent asks for",
    audience: "agent",
    handle: () => ({
      object: "list",
      data: [{ id: proxy.modelName, object: "model", created: 0, owned_by: "reins" }],
    }),
  });
  return [...calls, models];
}

async function readRequest(incoming: IncomingMessage): Promise<RawJson> {
  const body = await readJson(incoming).catch((error: HttpError) => {
    if (error.status !== 422) throw error;
  });
  if (body?.kind !== "object") throw new HttpError(400, "Invalid JSON in request body");
  return body;
}

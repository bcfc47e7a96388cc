import type { RequestListener } from "node:http";
import { getRequestListener, type HttpBindings } from "@hono/node-server";
import { type Context, Hono } from "hono";
import type { Logger } from "pino";
import { StoreError } from "../../store/database.js";
import type { Access } from "./access.js";
import { jsonAnswer } from "./answers.js";
import { readJson } from "./body.js";
import { decodeBody, decodeQuery } from "./decode.js";
import { HttpError, validated } from "./errors.js";
import type { Route } from "./route.js";

type RequestContext = Context<{ Bindings: HttpBindings }>;

export function requestListener(routes: readonly Route[], access: Access, log: Logger): RequestListener {
  const app = new Hono<{ Bindings: HttpBindings }>();
  for (const route of routes) app.on(route.method, route.path, (context) => serve(route, context, access));
  app.notFound(({ req }) => {
    // As Agent Lightning does, this names the first method that the path has.
    const allow = routes.find((route) => matches(route, req.path))?.method;
    return allow
      ? jsonAnswer({ detail: "Method Not Allowed" }, 405, { allow })
      : jsonAnswer({ detail: "Not Found" }, 404);
  });
  app.onError((error, { req }) => {
    if (error instanceof HttpError) return jsonAnswer({ detail: error.detail }, error.status, error.headers);
    log.error({ err: error, method: req.method, path: req.path }, "A request failed");
    // A full disk can pass, and clients retry a 503.
    if (error instanceof StoreError) return jsonAnswer({ detail: error.message }, 503);
    return jsonAnswer({ detail: "Internal Server Error" }, 500);
  });
  return getRequestListener(app.fetch);
}

function matches(route: Route, path: string): boolean {
  const [wanted, given] = [route.path.split("/"), path.split("/")];
  return (
    wanted.length === given.length &&
    wanted.every((part, i) => (part[0] === ":" ? given[i] : part === given[i]))
  );
}

async function serve(route: Route, { req, env }: RequestContext, access: Access): Promise<Response> {
  const { incoming, outgoing } = env;
  const params: Record<string, string> = req.param();
  const caller = access.admit(incoming.headers, route.audience ?? "operator", params.id);
  const query = route.query && validated(route.query, decodeQuery(route.query, req.queries()), "query");
  const body = route.body && decodeBody(route.body, await readJson(incoming), route.raw ?? []);
  const answer = await route.handle({ params, query, body, caller, incoming, outgoing });
  if (answer instanceof Response) return answer;
  return answer === undefined ? new Response(null, { status: 204 }) : jsonAnswer(answer, route.status);
}

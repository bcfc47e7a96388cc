import type { IncomingMessage, RequestListener, ServerResponse } from "node:http";
import type { Logger } from "pino";
import { StoreError } from "../store/database.js";
import type { Access } from "./access.js";
import { Answer, jsonAnswer } from "./answers.js";
import { readJson } from "./body.js";
import { decodeBody, decodeQuery } from "./decode.js";
import { HttpError, validated } from "./errors.js";
import { ANSWERED, type Route } from "./route.js";
import { router } from "./router.js";
import { endOfTurn } from "./turn.js";

export interface ListenerOptions {
  access: Access;
  log: Logger;
  /** Learns of a rollout's request whose sender had gone before it could be served. */
  onUnread?(rolloutId: string): void;
}

export function requestListener(
  routes: readonly Route[],
  { access, log, onUnread }: ListenerOptions,
): RequestListener {
  const find = router(routes);

  async function serve(incoming: IncomingMessage, outgoing: ServerResponse): Promise<void> {
    await endOfTurn();
    const [path, search] = splitUrl(incoming);
    const { route, params } = find(incoming.method ?? "", path);
    const caller = access.admit(incoming.headers, route.audience ?? "operator", params.id);
    try {
      await answer(route, { params, caller, incoming, outgoing }, search);
    } catch (error) {
      if (route.audience === "agent" && params.id && incoming.socket.destroyed) onUnread?.(params.id);
      throw error;
    }
  }

  return (incoming, outgoing) =>
    serve(incoming, outgoing).catch((err: unknown) => {
      if (!(err instanceof HttpError))
        log.error({ err, method: incoming.method, path: splitUrl(incoming)[0] }, "A request failed");
      if (outgoing.headersSent) outgoing.destroy();
      else void refusalOf(err).send(outgoing);
    });
}

async function answer(
  route: Route,
  { params, caller, incoming, outgoing }: Omit<Parameters<Route["handle"]>[0], "query" | "body">,
  search: string,
): Promise<void> {
  const query = route.query && validated(route.query, decodeQuery(route.query, search), "query");
  const { "content-length": length = "0", "transfer-encoding": encoding } = incoming.headers;
  const isLeftOut = length === "0" && !encoding && route.body?.safeParse(undefined).success;
  const body =
    route.body && !isLeftOut
      ? decodeBody(route.body, await readJson(incoming, outgoing), route.raw ?? [])
      : undefined;
  const given = await route.handle({ params, caller, incoming, outgoing, query, body });
  if (given === undefined) outgoing.writeHead(204).end();
  else if (given instanceof Answer) await given.send(outgoing);
  else if (given !== ANSWERED) await jsonAnswer(given, route.status).send(outgoing);
}

function splitUrl({ url = "" }: IncomingMessage): [path: string, search: string] {
  const mark = url.indexOf("?");
  return mark < 0 ? [url, ""] : [url.slice(0, mark), url.slice(mark)];
}

function refusalOf(error: unknown): Answer {
  if (error instanceof HttpError) return jsonAnswer({ detail: error.detail }, error.status, error.headers);
  // A full disk can pass, and clients retry a 503.
  if (error instanceof StoreError) return jsonAnswer({ detail: error.message }, 503);
  return jsonAnswer({ detail: "Internal Server Error" }, 500);
}

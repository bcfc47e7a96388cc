// A controller's end of the proxy. Its runs' agents call it, so that their calls can wait for a gateway that is away.
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { Agent } from "undici";
import type { GatewayWatch } from "../client/gateway-watch.js";
import { withoutTrailingSlash } from "../client/urls.js";
import type { ForwardedCalls } from "../controller/remote/queue.js";
import { jsonAnswer } from "../http/answers.js";
import { HttpError } from "../http/errors.js";
import { listen, SERVER_SETTINGS } from "../http/server.js";
import { ForwardedRequest } from "./forwarded-request.js";
import { ForwardedRequests } from "./forwarded-requests.js";

const OWN_ROUTES = /^\/(?:proxy\/rollout|api\/rollouts)\/([\w-]+)(?:\/|$)/;

export class Forwarder {
  readonly #rollouts = new Map<string, ForwardedRequests>();
  readonly #dispatcher = new Agent({ headersTimeout: 0, bodyTimeout: 0 });
  readonly #server = createServer(SERVER_SETTINGS, (incoming, outgoing) => {
    this.#serve(incoming, outgoing).catch((error: unknown) => {
      if (error instanceof HttpError) void jsonAnswer({ detail: error.detail }, error.status).send(outgoing);
      else outgoing.destroy();
    });
  });

  constructor(
    private readonly gatewayUrl: string,
    private readonly watch: GatewayWatch,
  ) {}

  /** Resolves to the address that agents are given in place of the gateway's. */
  listen(): Promise<string> {
    return listen(this.#server, "127.0.0.1", 0);
  }

  /** Passes on that rollout's own routes, until it is closed. */
  open(rolloutId: string, patienceMs: number): ForwardedCalls {
    const requests = new ForwardedRequests(this.watch, patienceMs, () => this.#rollouts.delete(rolloutId));
    this.#rollouts.set(rolloutId, requests);
    return requests;
  }

  stop(): Promise<void> {
    this.#server.close().closeAllConnections();
    return this.#dispatcher.destroy();
  }

  async #serve(incoming: IncomingMessage, outgoing: ServerResponse): Promise<void> {
    const { pathname, search } = new URL(incoming.url ?? "", "http://forwarder");
    const requests = this.#rollouts.get(OWN_ROUTES.exec(pathname)?.[1] ?? "");
    if (!requests) throw new HttpError(404, "This address has only the routes of the rollouts that run here");
    const url = new URL(withoutTrailingSlash(this.gatewayUrl) + pathname + search);
    await new ForwardedRequest(this.#dispatcher, this.watch, requests, incoming, outgoing).run(url);
  }
}

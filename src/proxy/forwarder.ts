// A controller's end of the proxy. Its runs' agents call it, so that their calls can wait for a gateway that is away.
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { Agent } from "undici";
import type { ClaimsClient } from "../client/claims-client.js";
import { type GatewayWatch, healthUrlOf, sendProbe } from "../client/gateway-watch.js";
import { withoutTrailingSlash } from "../client/urls.js";
import type { ForwardedCalls } from "../controller/remote/queue.js";
import { jsonAnswer } from "../http/answers.js";
import { disconnection } from "../http/disconnection.js";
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
  #url = "";

  constructor(
    private readonly gatewayUrl: string,
    private readonly watch: GatewayWatch,
    private readonly claims: ClaimsClient,
  ) {}

  /** Resolves to the address that agents are given in place of the gateway's. */
  async listen(): Promise<string> {
    this.#url = await listen(this.#server, "127.0.0.1", 0);
    return this.#url;
  }

  /** Passes on that rollout's own routes, until it is closed. */
  open(rolloutId: string, patienceMs: number): ForwardedCalls {
    const requests = new ForwardedRequests(this.watch, patienceMs, {
      giveUp: (call, waitMs) => this.claims.giveUp(rolloutId, call, waitMs),
      acceptBacklog: () => sendProbe(this.#url),
      close: () => this.#rollouts.delete(rolloutId),
    });
    this.#rollouts.set(rolloutId, requests);
    return requests;
  }

  stop(): Promise<void> {
    this.#server.close().closeAllConnections();
    return this.#dispatcher.destroy();
  }

  async #serve(incoming: IncomingMessage, outgoing: ServerResponse): Promise<void> {
    const { pathname, search } = new URL(incoming.url ?? "", "http://forwarder");
    // The watch's probes take the agents' way, so that they also meet this server's backlog of connections.
    if (pathname === "/healthz") {
      const isUp = await sendProbe(healthUrlOf(this.gatewayUrl), disconnection(incoming).signal);
      return void outgoing.writeHead(isUp ? 200 : 503).end();
    }
    const requests = this.#rollouts.get(OWN_ROUTES.exec(pathname)?.[1] ?? "");
    if (!requests) throw new HttpError(404, "This address has only the routes of the rollouts that run here");
    const url = new URL(withoutTrailingSlash(this.gatewayUrl) + pathname + search);
    const request = new ForwardedRequest(this.#dispatcher, this.watch, requests, incoming, outgoing);
    await requests.track(request.run(url), outgoing);
  }
}

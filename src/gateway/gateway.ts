import { once } from "node:events";
import { createServer, type Server } from "node:http";
import { type AddressInfo, isIPv6 } from "node:net";
import { type Logger, pino } from "pino";
import { BadInputError } from "../rollout/bad-input.js";
import type { RawJson } from "../rollout/raw-json.js";
import type { Stoppable } from "../scope/stoppable.js";
import type { Store } from "../store/store.js";
import { Access, isLoopbackName } from "./http/access.js";
import { requestListener } from "./http/app.js";
import type { Route } from "./http/route.js";
import { ModelProxy, type ProxySettings } from "./proxy/proxy.js";
import { withAboutRoutes } from "./routes/about.js";
import { claimRoutes } from "./routes/claims.js";
import { eventRoutes } from "./routes/events.js";
import { modelRoutes } from "./routes/models.js";
import { proxyRoutes } from "./routes/proxy.js";
import { rolloutRoutes } from "./routes/rollouts.js";

/** Longer than clients keep an idle connection, so that they are the side that closes it. */
const KEEP_ALIVE_MS = 120_000;
/** Thousands of agents may connect in the same instant. The system lowers this to its own limit. */
const BACKLOG = 65_535;

export interface GatewayOptions {
  store: Store;
  /** Default 127.0.0.1. */
  host?: string;
  /** Default: any free one. */
  port?: number;
  /** The master key. Empty for none. */
  key: string;
  proxy: ProxySettings;
  /** What an agent sees of the input when it reads its own rollout. */
  inputForAgents?: (input: RawJson) => RawJson;
  moreRoutes?: readonly Route[];
  log?: Logger;
}

export interface Gateway extends Stoppable {
  /** Where this machine reaches it. */
  readonly url: string;
  readonly proxy: ModelProxy;
  agentKey(rolloutId: string): string;
}

/** Serves a store over HTTP. The caller closes the store, after stopping this. */
export async function startGateway(options: GatewayOptions): Promise<Gateway> {
  const { store, host = "127.0.0.1", port = 0, key, log = pino({ enabled: false }) } = options;
  const access = new Access({ key, secret: store.secret(), isLoopback: isLoopbackName(host) });
  const proxy = new ModelProxy(store, options.proxy, log);
  const routes = withAboutRoutes([
    ...proxyRoutes(store, proxy),
    ...rolloutRoutes(store, options.inputForAgents),
    ...eventRoutes(store),
    ...modelRoutes(store, proxy.gate),
    ...claimRoutes(store, access),
    ...(options.moreRoutes ?? []),
  ]);
  const server = createServer({ keepAliveTimeout: KEEP_ALIVE_MS }, requestListener(routes, access, log));
  const url = await listen(server, host, port);
  // Such as running out of descriptors, which passes as connections close.
  server.on("error", (err) => log.error({ err }, "Cannot accept a connection"));
  return {
    url,
    proxy,
    agentKey: (rolloutId) => access.agentKey(rolloutId),
    async stop() {
      const closed = new Promise((resolve) => server.close(resolve));
      server.closeAllConnections();
      await Promise.all([closed, proxy.close()]);
    },
  };
}

async function listen(server: Server, host: string, port: number): Promise<string> {
  try {
    await once(server.listen({ host, port, backlog: BACKLOG }), "listening");
  } catch (cause) {
    const { code, message } = cause as NodeJS.ErrnoException;
    const reason = code === "EADDRINUSE" ? "it is in use. Choose another port" : message;
    throw new BadInputError(`Cannot listen on ${host} port ${port}: ${reason}.`, { cause });
  }
  const bound = server.address() as AddressInfo;
  const address = ["0.0.0.0", "::"].includes(bound.address) ? "127.0.0.1" : bound.address;
  return `http://${isIPv6(address) ? `[${address}]` : address}:${bound.port}`;
}

import { type Logger, pino } from "pino";
import { Access, isLoopbackName } from "../http/access.js";
import type { Route } from "../http/route.js";
import { serveRoutes } from "../http/server.js";
import type { RawJson } from "../json/raw-json.js";
import { ModelProxy } from "../proxy/proxy.js";
import type { ProxySettings } from "../proxy/settings.js";
import { isTerminal } from "../rollout/states.js";
import type { Stoppable } from "../scope/stoppable.js";
import type { Store } from "../store/store.js";
import { withAboutRoutes } from "./routes/about.js";
import { claimRoutes } from "./routes/claims.js";
import { eventRoutes } from "./routes/events.js";
import { modelRoutes } from "./routes/models.js";
import { proxyRoutes } from "./routes/proxy.js";
import { rolloutRoutes } from "./routes/rollouts.js";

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
  const access = new Access({
    key,
    secret: store.secret(),
    isLoopback: isLoopbackName(host),
    hasEnded: (id) => isTerminal(store.rollouts.head(id)?.state ?? "queuing"),
  });
  const proxy = new ModelProxy(store, options.proxy, log);
  const routes = withAboutRoutes([
    ...proxyRoutes(store, proxy),
    ...rolloutRoutes(store, options.inputForAgents),
    ...eventRoutes(store, proxy),
    ...modelRoutes(store, proxy.gate),
    ...claimRoutes(store, access),
    ...(options.moreRoutes ?? []),
  ]);
  const server = await serveRoutes(routes, { access, host, port, log });
  return {
    url: server.url,
    proxy,
    agentKey: (rolloutId) => access.agentKey(rolloutId),
    async stop() {
      await Promise.all([server.stop(), proxy.close()]);
    },
  };
}

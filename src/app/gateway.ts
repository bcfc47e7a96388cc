import { type Logger, pino } from "pino";
import { eventRoutes } from "../agent-lightning/routes/events.js";
import { modelRoutes } from "../agent-lightning/routes/models.js";
import { rolloutRoutes } from "../agent-lightning/routes/rollouts.js";
import { withAboutRoutes } from "../gateway/routes/about.js";
import { claimRoutes } from "../gateway/routes/claims.js";
import { proxyRoutes } from "../gateway/routes/proxy.js";
import { runRoutes } from "../gateway/routes/runs.js";
import { Access, isLoopbackName } from "../http/access.js";
import type { Route } from "../http/route.js";
import { serveRoutes } from "../http/server.js";
import { ModelProxy } from "../proxy/proxy.js";
import type { ProxySettings } from "../proxy/settings.js";
import { StoreRuns } from "../results/store-runs.js";
import { callRulesOf } from "../runs/call-rules.js";
import { ModelKeys } from "../runs/model-keys.js";
import type { CallRules } from "../schemas/model.js";
import { isTerminal } from "../schemas/states.js";
import type { Stoppable } from "../scope/stoppable.js";
import { Logs } from "../store/logs.js";
import { GATEWAY_RUN, type RolloutHead } from "../store/rows.js";
import type { Store } from "../store/store.js";

export interface GatewayOptions {
  store: Store;
  /** Default 127.0.0.1. */
  host?: string;
  /** Default: any free one. */
  port?: number;
  /** The master key. Empty for none. */
  key: string;
  proxy: ProxySettings;
  /** The cap on all logs in the state folder, to which controllers send those of runs. */
  logsBytesMax?: number;
  moreRoutes?: readonly Route[];
  log?: Logger;
}

export interface Gateway extends Stoppable {
  /** Where this machine reaches it. */
  readonly url: string;
  readonly proxy: ModelProxy;
  agentKey(rolloutId: string): string;
  scriptsKey(rolloutId: string): string;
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
  const keys = new ModelKeys(store, key);
  const { defaultRules } = options.proxy;
  function rulesFor({ run: id, model_url }: RolloutHead): CallRules | undefined {
    const run = id === GATEWAY_RUN ? undefined : store.runs.get(id);
    return run && callRulesOf(run, keys.of(run), defaultRules, model_url);
  }
  const proxy = new ModelProxy(store, { rulesFor, ...options.proxy }, log);
  const logs = new Logs(store, options.logsBytesMax);
  const routes = withAboutRoutes([
    ...proxyRoutes(store, proxy, access),
    ...rolloutRoutes(store),
    ...eventRoutes(store),
    ...modelRoutes(store, proxy.gate),
    ...claimRoutes({ store, access, proxy, logs, defaultModel: defaultRules?.model }),
    ...runRoutes(new StoreRuns(store, keys)),
    ...(options.moreRoutes ?? []),
  ]);
  const onUnread = (id: string): void => void proxy.noteUnread(id);
  const server = await serveRoutes(routes, { access, host, port, log, onUnread });
  proxy.watch.start(server.url);
  return {
    url: server.url,
    proxy,
    agentKey: (rolloutId) => access.agentKey(rolloutId),
    scriptsKey: (rolloutId) => access.scriptsKey(rolloutId),
    async stop() {
      await Promise.all([server.stop(), proxy.close()]);
    },
  };
}

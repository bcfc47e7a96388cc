import type { Command } from "commander";
import { addSettings, readSettings } from "../../agent-lightning/settings/hydra.js";
import { SETTINGS } from "../../agent-lightning/settings/server.js";
import { type Gateway, startGateway } from "../../app/gateway.js";
import { LOG_OPTIONS } from "../../app/options.js";
import { BadInputError } from "../../errors/bad-input.js";
import { type Recovery, takeQueue } from "../../gateway/queue.js";
import { dashboardRoutes } from "../../gateway/routes/dashboard.js";
import { pruneRoute, viewingRoutes } from "../../gateway/routes/inspection.js";
import { metricsRoute } from "../../gateway/routes/metrics.js";
import { sessionRoutes } from "../../gateway/routes/sessions.js";
import { isLoopbackName } from "../../http/access.js";
import { PARENT_OPTION } from "../../recipe/limits.js";
import { Inspector } from "../../results/inspector.js";
import { Scope } from "../../scope/scope.js";
import { shutdown } from "../../scope/shutdown.js";
import { Store } from "../../store/store.js";
import { counted } from "../../wording/figures.js";
import { addSessionFlags, hostSessions, type SessionFlags } from "../acp/serve-sessions.js";
import { watchInterruption } from "../interruption.js";
import { createLog } from "../log.js";
import { addOptions, pick } from "../option-flags.js";
import { stateOption } from "../shared-flags.js";
import { addProxyFlags, type ProxyFlags, proxyFrom } from "./proxy-flags.js";

export interface ServeFlags extends SessionFlags, ProxyFlags {
  state: string;
  maxLogs?: number;
  fresh?: boolean;
  allowOpen?: boolean;
  dieWithParent?: boolean;
}

export function addServeOptions(command: Command): Command {
  addSettings(command, SETTINGS)
    .addOption(stateOption())
    .option("--allow-open", "listen beyond loopback without a key, for anyone who can reach it");
  return addSessionFlags(addOptions(addProxyFlags(command), pick(LOG_OPTIONS, "max_logs"), PARENT_OPTION));
}

/** Serves until a signal comes. */
export async function serve(command: Command, flags: ServeFlags): Promise<void> {
  const settings = readSettings(command, SETTINGS);
  const { key, port, host = key ? "0.0.0.0" : "127.0.0.1" } = settings;
  if (!key && !isLoopbackName(host) && !flags.allowOpen) {
    throw new BadInputError(
      `Without a key, anyone who can reach ${host} could have your controllers run agents. Set key=…, or pass --allow-open.`,
    );
  }
  const log = createLog();
  const interruption = watchInterruption(flags);
  const scope = new Scope();
  try {
    const store = new Store(flags.state);
    scope.defer(() => store.close());
    const queue = takeQueue(store, log);
    scope.defer(() => queue.release());
    const sessions = await hostSessions(flags, key, log);
    scope.add(sessions.host);
    const inspector = new Inspector(store, () => gateway.proxy.gate.state.inflight);
    const moreRoutes = [
      ...dashboardRoutes(),
      ...viewingRoutes(inspector),
      pruneRoute(inspector),
      metricsRoute(inspector, () => sessions.registry.all().map(({ session }) => session.state)),
      ...sessionRoutes(sessions.registry),
    ];
    const proxy = proxyFrom(settings, flags);
    const gateway: Gateway = scope.add(
      await startGateway({
        store,
        host,
        port,
        key,
        logsBytesMax: flags.maxLogs,
        proxy,
        moreRoutes,
        log,
      }),
    );
    // Only now that the port is ours: a start that fails must not have cancelled anything.
    const recovery = await queue.recover({
      isFresh: flags.fresh === true,
      hasModelUrl: proxy.defaultRules?.model.url !== undefined,
    });
    if (flags.fresh) gateway.proxy.gate.setPause(null);
    log.info({ state: store.folder }, describe(recovery));
    log.info({ host }, `Listening on ${gateway.url}`);
    log.info(`Stopping on ${await interruption.first}`);
  } finally {
    await shutdown(scope, { skip: interruption.force });
  }
  process.exitCode = interruption.exitStatus();
}

function describe({ queuing, running, modelServers, cancelled, isPaused }: Recovery): string {
  if (cancelled > 0) return `Started afresh, cancelling ${counted(cancelled, "unfinished rollout")}`;
  if (queuing + running + modelServers === 0 && !isPaused) return "Nothing to recover";
  const pause = isPaused ? "; the proxy is still paused" : "";
  return `Recovered ${counted(queuing, "queued rollout")}, ${running} running and ${counted(modelServers, "model server")}${pause}`;
}

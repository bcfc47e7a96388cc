import { hostname } from "node:os";
import type { GatewayAccess } from "../agents/gateway-variables.js";
import { ClaimsClient } from "../client/claims-client.js";
import { Connection } from "../client/connection.js";
import { GatewayWatch } from "../client/gateway-watch.js";
import { Controller } from "../controller/controller.js";
import { StoreLedger } from "../controller/ledger.js";
import { paced } from "../controller/pacing.js";
import type { Claim, Runner } from "../controller/ports.js";
import { GatewayLinks } from "../controller/remote/gateway-links.js";
import type { RemoteObserver } from "../controller/remote/queue.js";
import { shutDownController } from "../controller/shut-down.js";
import { Forwarder } from "../proxy/forwarder.js";
import type { OfferedRecipe } from "../schemas/run.js";
import { Scope } from "../scope/scope.js";
import { Store } from "../store/store.js";
import type { Worker } from "./backend.js";
import { connectQueue } from "./connect-queue.js";
import { packFiles } from "./packed-files.js";
import type { LoadedRecipe } from "./recipes/load.js";
import { prepareRunner, type RunnerSettings } from "./runner.js";

export interface ControllerSettings extends Omit<RunnerSettings, "isController"> {
  recipes: ReadonlyMap<string, LoadedRecipe & OfferedRecipe>;
  url: string;
  /** The gateway as agents reach it. */
  agentUrl: string;
  key: string;
  /** Agents get the master key in place of their own. */
  sharesKey: boolean;
  takesRunsOnly?: boolean;
  state: string;
  slots: number;
  leaseMs: number;
  /** For a server that cannot push work. */
  pollMs: number;
}

/** A controller of a gateway in another process. It waits for that to answer, until the signal aborts. */
export async function startController(
  settings: ControllerSettings,
  observer: RemoteObserver & Required<Pick<RemoteObserver, "onTrouble">>,
  signal: AbortSignal,
): Promise<Worker & { isPushed: boolean; stateFolder: string }> {
  const { url, key, slots, pollMs, jobs } = settings;
  const createRunner = await prepareRunner({ ...settings, isController: true });
  const shared = new Scope();
  try {
    const store = new Store(settings.state);
    shared.defer(() => store.close());
    const connection = new Connection({ url, key });
    shared.defer(() => connection.close());
    const watch = new GatewayWatch();
    shared.defer(() => watch.stop());
    // Pods are on other machines, and outlive their controller.
    const forwarder = jobs ? undefined : shared.add(new Forwarder(url, watch, new ClaimsClient(connection)));
    const forwarderUrl = await forwarder?.listen();
    const links = new GatewayLinks(watch, forwarder?.open.bind(forwarder));
    const type = jobs ? "k8s" : "local";
    const { queue, isPushed } = await connectQueue(
      {
        ...{
          connection,
          key,
          pollMs,
          observer,
          links,
          stateFolder: store.folder,
          packFiles: (id) => packFiles(store.folder, id),
          takesRunsOnly: settings.takesRunsOnly,
        },
        controller: { id: `${hostname()}-${process.pid}`, host: hostname(), runner: type, slots },
        lease: { lease_ms: settings.leaseMs, on_expiry: jobs ? "hand-over" : "lose" },
        recipes: Array.from(settings.recipes.values(), ({ name, digest, description, defaults }) => ({
          name,
          digest,
          description,
          defaults,
        })),
      },
      signal,
    );
    shared.defer(() => queue.close());

    if (isPushed) watch.start(forwarderUrl ?? url, () => links.size > 0);

    function accessOf({ agentKey = "", rollout }: Claim): GatewayAccess {
      const { forwarded, scriptsKey } = links.get(rollout.rollout_id) ?? {};
      return {
        url: (forwarded && forwarderUrl) ?? settings.agentUrl,
        key: settings.sharesKey ? key : agentKey,
        scriptsKey,
      };
    }
    const gateway = { urls: [settings.agentUrl, ...(forwarderUrl ? [forwarderUrl] : [])], accessOf };
    const runner = createRunner({ store, gateway, masterKey: key, shared, onTrouble: observer.onTrouble });
    const controller = new Controller({
      queue,
      ledger: new StoreLedger(store, `${type} ${connection.url}`),
      runner:
        jobs || !isPushed ? runner : paced(tellingOfAgentEnds(runner, links), watch, observer.onTrouble),
      slots,
      observer,
    });
    const stop = (force?: AbortSignal): Promise<void> =>
      shutDownController(controller, force).finally(() => shared.stop());
    return { halted: controller.halted, stop, isPushed, stateFolder: store.folder };
  } catch (error) {
    await shared.stop();
    throw error;
  }
}

/** An outage that begins during a rollout's check cannot have touched its agent. */
function tellingOfAgentEnds(runner: Runner, links: GatewayLinks): Runner {
  return {
    ...runner,
    launch(ticket, claim) {
      const work = runner.launch(ticket, claim);
      void work.decided.then(() => links.noteAgentEnd(ticket.id));
      return work;
    },
  };
}

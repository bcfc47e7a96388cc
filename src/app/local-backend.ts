import { randomBytes } from "node:crypto";
import { Controller } from "../controller/controller.js";
import { paced } from "../controller/pacing.js";
import type { Claim } from "../controller/ports.js";
import { shutDownController } from "../controller/shut-down.js";
import { JOB_DEFAULTS } from "../recipe/job-defaults.js";
import { Inspector } from "../results/inspector.js";
import { StoreRuns } from "../results/store-runs.js";
import { callRulesOf } from "../runs/call-rules.js";
import { ModelKeys } from "../runs/model-keys.js";
import { runNamed } from "../runs/names.js";
import { Scope } from "../scope/scope.js";
import type { Run } from "../store/runs.js";
import { Store } from "../store/store.js";
import type { Backend, Worker } from "./backend.js";
import type { Gateway } from "./gateway.js";
import type { Options } from "./options.js";
import type { LoadedRecipe } from "./recipes/load.js";
import { RunLedger } from "./run-ledger.js";
import { RunQueue } from "./run-queue.js";
import { prepareRunner } from "./runner.js";
import { slotsFor } from "./slots.js";

export const stateFolderOf = ({ state }: Options): string => state ?? (process.env.REINS_STATE || ".reins");

/** A gateway and a controller in one process. */
export async function localBackend(
  loaded: LoadedRecipe,
  options: Options,
  onTrouble: (message: string) => void,
): Promise<Backend> {
  const { recipe, description, digest } = loaded;
  const isJob = loaded.jobTemplate !== undefined;
  const { max_log, max_logs } = options;
  const slots = (isJob && options.jobs) || slotsFor(options, onTrouble);
  const recipes = new Map([["", loaded]]);
  const createRunner = await prepareRunner({
    recipes,
    jobs: isJob ? JOB_DEFAULTS : undefined,
    isController: false,
    max_log,
    max_logs,
  });
  const store = new Store(stateFolderOf(options));
  const keys = new ModelKeys(store);
  const shared = new Scope();
  shared.defer(() => store.locks.releaseAll());

  /** For the agents' calls and events. Nobody is given its master key. */
  async function startOwnGateway(run: Run): Promise<Gateway> {
    // Loaded only now, because most of a short run's start would go on it.
    const { startGateway } = await import("./gateway.js");
    const rules = callRulesOf(run, keys.of(run), undefined);
    const address = recipe.agent_url && {
      host: "0.0.0.0",
      port: Number(new URL(recipe.agent_url).port || 80),
    };
    return shared.add(
      await startGateway({
        store,
        ...address,
        key: randomBytes(32).toString("hex"),
        proxy: { rulesFor: () => rules, onTrouble },
      }),
    );
  }

  async function work(name: string): Promise<Worker> {
    const run = runNamed(store, name);
    if (isJob && !recipe.agent_url)
      onTrouble("Without --agent-url, pods on other machines cannot post rewards or call the model.");
    const own =
      run.rules.model?.url || run.rules.judge || recipe.agent_class || isJob
        ? await startOwnGateway(run)
        : undefined;
    const gateway = own && {
      urls: [own.url],
      accessOf: ({ rollout: { rollout_id: id } }: Claim) => ({
        url: own.url,
        key: own.agentKey(id),
        scriptsKey: own.scriptsKey(id),
      }),
    };
    const queue = new RunQueue(store, run, own?.proxy);
    shared.defer(() => queue.close());
    const runner = createRunner({ store, gateway, shared, onTrouble });
    const controller = new Controller({
      queue,
      ledger: new RunLedger(store, `run ${run.id}`),
      runner: own && !isJob ? paced(runner, own.proxy.watch, onTrouble) : runner,
      slots,
      observer: { onTrouble },
    });
    return {
      halted: controller.halted,
      stop: (force) => shutDownController(controller, force).finally(() => shared.stop()),
    };
  }

  const runs = new StoreRuns(store, keys, { name: "local", digest, description, defaults: {} });
  return {
    runs,
    inspection: new Inspector(store),
    work,
    slots,
    close: () => shared.stop().finally(() => store.close()),
  };
}

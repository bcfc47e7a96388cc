// The one place where runners are put together, for `reins run` and for `reins controller`.

import type { JobPlan, KubernetesRunnerOptions } from "../agent-lightning/jobs/cluster.js";
import type { Agent } from "../agents/agent.js";
import { aglVariables, type GatewayAccess } from "../agents/gateway-variables.js";
import { pythonAgent, pythonOf } from "../agents/python-agent.js";
import { type Preload, WarmWorker } from "../agents/warm-worker.js";
import type { Claim, Preparer, Runner } from "../controller/ports.js";
import { BadInputError } from "../errors/bad-input.js";
import { ORDINARY_WAITS } from "../kubernetes/objects.js";
import type { Recipe } from "../recipe/recipe.js";
import { KnownResults } from "../rollout/controls/known-results.js";
import { HostWatch } from "../rollout/host-watch.js";
import type { Plan } from "../rollout/plan.js";
import { localRunner } from "../rollout/runner.js";
import { withTrial } from "../rollout/trials.js";
import type { Blueprint } from "../sandboxes/blueprint.js";
import { TEMPORARY_FOLDER } from "../sandboxes/host/workspace.js";
import { bypassingProxy, type Environment, inheritedEnvironment } from "../sandboxes/variables.js";
import type { Scope } from "../scope/scope.js";
import { LOG_BYTES_MAX_DEFAULT, Logs } from "../store/logs.js";
import type { Store } from "../store/store.js";
import type { Options } from "./options.js";
import type { LoadedRecipe } from "./recipes/load.js";
import { jobPlan, localPlan, waitAnnouncer } from "./recipes/plans.js";
import { blueprintOfTask, type RecipeBlueprint, withAgentClass } from "./recipes/sandbox.js";

type JobSettings = Pick<KubernetesRunnerOptions, "namespace" | "ttlSeconds" | "jobsPerMinute">;

export interface RunnerSettings extends Pick<Options, "max_log" | "max_logs"> {
  recipes: ReadonlyMap<string, LoadedRecipe>;
  /** For a trainer's rollouts that name a class or bring a template, and not one of the recipes. */
  fallback?: Recipe;
  fallbackBlueprint?: RecipeBlueprint;
  fallbackPreload?: Preload;
  /** Present if rollouts run as Jobs. A recipe's own settings come first. */
  jobs?: JobSettings;
  /** A controller outlasts outages, and its Jobs outlast it. A run on one machine does neither. */
  isController: boolean;
}

export interface RunnerContext {
  store: Store;
  /** Every address that agents may be given for their gateway, and what one rollout is given. */
  gateway?: { urls: readonly string[]; accessOf(claim: Claim): GatewayAccess };
  /** No child may have it. */
  masterKey?: string;
  /** What the runner needs torn down after its rollouts goes in here. */
  shared: Scope;
  onTrouble(message: string): void;
}

/** Checks that rollouts could be launched, before anything is stored. */
export async function prepareRunner(settings: RunnerSettings): Promise<(context: RunnerContext) => Runner> {
  if (!settings.jobs) return (context) => hostRunner(settings, context);
  const { connectCluster, kubernetesRunner } = await import("../agent-lightning/jobs/runner.js");
  const jobs = jobSettingsOf(settings.jobs, [...settings.recipes.values()]);
  const api = await connectCluster(jobs.namespace, { mustAnswer: !settings.isController });
  return (context) => {
    function plan(claim: Claim): JobPlan {
      const { rollout } = claim;
      const template = rollout.config.k8s?.job_template;
      const loaded = template && !claim.assignment ? undefined : recipeFor(settings, claim);
      const access = accessOf(context, claim, loaded?.recipe.agent_url);
      if (loaded?.jobTemplate !== undefined) return jobPlan(loaded.recipe, loaded.jobTemplate, claim, access);
      if (!template) throw new Error("invalid rollout config: missing config.k8s.job_template");
      return { template, rollout, env: access ? aglVariables(rollout, access) : {} };
    }
    const runner = kubernetesRunner(api, {
      ...jobs,
      leavesJobs: settings.isController,
      plan,
      onTrouble: context.onTrouble,
    });
    context.shared.defer(() => runner.close());
    return runner;
  };
}

function hostRunner(settings: RunnerSettings, context: RunnerContext): Runner {
  const { store, gateway, masterKey } = context;
  const { fallback = {}, fallbackPreload, recipes } = settings;
  const reachingGateway = (env: Environment): Environment =>
    (gateway?.urls ?? []).reduce(bypassingProxy, env);
  const env = reachingGateway(inheritedEnvironment([masterKey]));
  const scriptEnv = reachingGateway(inheritedEnvironment([masterKey], "script"));
  const workers = new Map<Preload, WarmWorker>();
  function warmed(agent: Agent, preload: Preload | undefined): Agent {
    if (!preload) return agent;
    const worker = workers.get(preload) ?? new WarmWorker(preload, env, context.shared);
    workers.set(preload, worker);
    return worker.warm(agent);
  }

  const told = new Set<string>();
  /** Many rollouts wait for the same thing, in words that differ only in their figures and names. */
  function tellOnce(reason: string): void {
    const [kind = ""] = reason.split(/ — |:/);
    if (!told.has(kind) && !ORDINARY_WAITS.includes(kind))
      context.onTrouble(`A sandbox is waiting: ${reason}`);
    told.add(kind);
  }

  const knownResults = new Map<LoadedRecipe | undefined, KnownResults>();
  function plan(claim: Claim): Plan {
    const [loaded, { trial } = {}] = [recipeFor(settings, claim), claim.assignment];
    const own = planOf(claim, loaded);
    own.knownResults = knownResults.get(loaded) ?? new KnownResults();
    knownResults.set(loaded, own.knownResults);
    return trial ? withTrial(own, trial) : own;
  }

  function planOf(claim: Claim, loaded: LoadedRecipe | undefined): Plan {
    const access = accessOf(context, claim);
    const placed = (host: Plan, ofRecipe: RecipeBlueprint | undefined): Plan => {
      if (!ofRecipe) return host;
      const blueprint = (signal?: AbortSignal): Promise<Blueprint> =>
        blueprintOfTask(ofRecipe, claim.rollout.input, signal);
      return {
        ...host,
        sandbox: { blueprint, gatewayUrl: access?.url, onWait: waitAnnouncer(claim, tellOnce) },
      };
    };
    if (loaded?.agent) {
      const plan = placed(
        localPlan(loaded.recipe, warmed(loaded.agent, loaded.preload), claim, access),
        loaded.blueprint,
      );
      plan.editWatches = loaded.editWatches;
      return loaded.compile?.(plan, scriptEnv) ?? plan;
    }
    const agent_class = claim.rollout.config.local?.agent_class;
    const names = recipes.size > 0 ? `; this controller has ${[...recipes.keys()].join(", ")}` : "";
    if (!agent_class) throw new Error(`invalid rollout config: missing config.local.agent_class${names}`);
    if (names && !/[:.]/.test(agent_class))
      throw new Error(`no agent is named ${JSON.stringify(agent_class)}${names}`);
    const agent = warmed(pythonAgent(pythonOf(fallback), agent_class), fallbackPreload);
    return placed(
      localPlan({ ...fallback, agent_class }, agent, claim, access),
      settings.fallbackBlueprint && withAgentClass(settings.fallbackBlueprint, agent_class),
    );
  }

  const blueprints = [
    ...Array.from(recipes.values(), ({ blueprint }) => blueprint),
    settings.fallbackBlueprint,
  ];
  const images = blueprints.flatMap((blueprint) => blueprint?.images ?? []);
  const preparer: Preparer = {
    async prepare(claim, signal) {
      for (const each of images) each.markAhead(signal);
      await Promise.resolve()
        .then(() => plan(claim).sandbox?.blueprint(signal))
        .catch(() => {});
    },
    progress: () => images.map(({ progress }) => progress).find(Boolean) ?? null,
  };

  const runner = localRunner({
    plan,
    env,
    scriptEnv,
    logs: new Logs(store, settings.max_logs),
    logBytesMax: settings.max_log ?? LOG_BYTES_MAX_DEFAULT,
    // An agent's calls wait for the store.
    host: new HostWatch(TEMPORARY_FOLDER, () => (gateway ? store.database.blockedMs : 0)),
  });
  return images.length > 0 ? { ...runner, preparer } : runner;
}

/** A rollout that names no agent gets the only recipe, if there is just one. */
function recipeFor({ recipes }: RunnerSettings, { assignment, rollout }: Claim): LoadedRecipe | undefined {
  if (!assignment) {
    const [only] = recipes.size === 1 ? recipes.keys() : [];
    return recipes.get(rollout.config.local?.agent_class || (only ?? ""));
  }
  const loaded = recipes.get(assignment.recipe.name);
  // After a restart with an edited recipe, what was claimed before must not run under the new one.
  if (loaded?.digest !== assignment.recipe.digest)
    throw new Error(`its controller no longer has the run's recipe`);
  return loaded;
}

function accessOf({ gateway }: RunnerContext, claim: Claim, url?: string): GatewayAccess | undefined {
  return gateway && { ...gateway.accessOf(claim), ...(url && { url }) };
}

function jobSettingsOf(defaults: JobSettings, recipes: readonly LoadedRecipe[]): JobSettings {
  function agreed<Key extends "namespace" | "job_ttl" | "max_jobs_per_minute">(key: Key): Recipe[Key] {
    const [value, other] = new Set(recipes.flatMap(({ recipe }) => recipe[key] ?? []));
    if (other !== undefined) throw new BadInputError(`The recipes of one controller must agree on ${key}.`);
    return value as Recipe[Key];
  }
  const ttlMs = agreed("job_ttl");
  return {
    namespace: agreed("namespace") ?? defaults.namespace,
    ttlSeconds: ttlMs === undefined ? defaults.ttlSeconds : Math.ceil(ttlMs / 1000),
    jobsPerMinute: agreed("max_jobs_per_minute") ?? defaults.jobsPerMinute,
  };
}

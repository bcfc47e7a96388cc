// A Harbor task's trial, as the rounds of a rollout: for each step, the agent and then the verifier.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { commandAgent } from "../../../agents/command-agent.js";
import type { Recipe } from "../../../recipe/recipe.js";
import type { Plan, RoundContext } from "../../../rollout/plan.js";
import type { Blueprint } from "../../../sandboxes/blueprint.js";
import type { Image } from "../../../sandboxes/engine.js";
import type { Mount } from "../../../sandboxes/layout.js";
import { Network } from "../../../sandboxes/network.js";
import type { Place } from "../../../sandboxes/place.js";
import type { SandboxSpace } from "../../../sandboxes/sandbox-space.js";
import { TIMEOUT_SECONDS_DEFAULT } from "../../../schemas/rollout.js";
import type { Evidence } from "../../../scoring/evidence.js";
import { InfrastructureError } from "../../../scoring/infrastructure-error.js";
import { breakdownOf } from "../../../scoring/verdict.js";
import type { HarborTask, Step, TaskEnvironment } from "../harbor-task.js";
import { type CollectedArtifact, giveArtifacts, keep, takeArtifacts } from "./artifacts.js";
import { LiveEnvironment, throughBash } from "./environment.js";
import type { TaskImages } from "./images.js";
import { combined, meets, type Rewards, readVerifiersReward, rewardsIn } from "./rewards.js";

const SETUP_MS_DEFAULT = 10 * 60_000;
const ORACLE = commandAgent(throughBash("/solution/solve.sh"), undefined, "empty");
const RUN_TESTS = "if command -v bash >/dev/null; then exec bash -c /tests/test.sh; fi; /tests/test.sh";

export interface TrialSettings {
  /** Its limits, image and network come before the task's own. */
  recipe: Recipe;
  blueprint: Blueprint;
  images: TaskImages;
}

/** Makes a rollout's plan that of this task. */
export function trialPlan(plan: Plan, task: HarborTask, settings: TrialSettings): Plan {
  return {
    ...plan,
    sandbox: {
      ...plan.sandbox,
      blueprint: (signal) => blueprintOf(task.environment, settings, signal, settings.blueprint.image),
    },
    rounds: (context) => new Trial(plan, task, settings, context).rounds(),
  };
}

async function blueprintOf(
  environment: TaskEnvironment,
  { recipe, blueprint, images }: TrialSettings,
  signal?: AbortSignal,
  given?: Image,
): Promise<Blueprint> {
  const image = given ?? (await images.get(environment, signal));
  const memory = recipe.memory ?? environment.memoryBytes;
  return {
    ...blueprint,
    image,
    workdir: environment.workdir ?? image.workdir ?? "/",
    network: new Network(recipe.network ?? environment.network),
    limits: {
      ...blueprint.limits,
      cpus: recipe.cpus ?? environment.cpus,
      // What the agent leaves running lives beside the verifier.
      memoryBytesMax: memory && memory + (recipe.check_memory ?? memory),
    },
    diskBytes: recipe.disk ?? environment.diskBytes ?? blueprint.diskBytes,
  };
}

class Trial {
  readonly #space: SandboxSpace;
  readonly #main: LiveEnvironment;
  /** Of the step in hand. */
  #verifierLogs: string | undefined;

  constructor(
    private readonly plan: Plan,
    private readonly task: HarborTask,
    private readonly settings: TrialSettings,
    private readonly context: RoundContext,
  ) {
    this.#space = context.space as SandboxSpace;
    this.#main = new LiveEnvironment(this.#space.site, task.environment, context, settings.recipe.network);
  }

  async *rounds(): AsyncGenerator<Plan> {
    const { task, context } = this;
    const { evidence } = context;
    // So that no agent is paid for whose work could not be graded.
    for (const { verifier } of task.steps)
      if (verifier.environment) await this.#verifierBlueprint(verifier.environment);
    requireWorkingSudo(task, this.#space.site.blueprint);
    await this.#main.start();
    const graded: Rewards[] = [];
    let lastGraded: Evidence["check"] = null;
    for (const step of task.steps) {
      const problem = await this.#prepare(step);
      if (problem && graded.length === 0) throw new InfrastructureError("setup_failed", problem);
      if (problem) {
        // What the agent did in an earlier step may be the cause, so the steps so far count.
        context.warn(`the step ${step.name} was not run: ${problem}`);
        if (task.strategy === "final") graded.push({});
        break;
      }
      evidence.check = null;
      yield this.#roundOf(step);
      if (this.#verifierLogs) await this.#keepVerifierLogs(step, this.#verifierLogs);
      const check = evidence.check as Evidence["check"];
      if (!check || evidence.infrastructure_fault || step.name === undefined) return;
      const isBroken = breakdownOf(check) !== undefined;
      const rewards = isBroken ? undefined : rewardsIn(check.written);
      if (!rewards && (graded.length === 0 || !isBroken || check.faults === "infrastructure")) return;
      graded.push(rewards ?? {});
      evidence.details.steps = graded.map((each, index) => ({
        name: task.steps[index]?.name,
        rewards: each,
      }));
      if (!rewards) context.warn(`the verifier of the step ${step.name} gave no reward, which counts as 0`);
      else lastGraded = check;
      if (!rewards || !meets(rewards, step.rewardsMin)) break;
    }
    if (lastGraded) evidence.check = { ...lastGraded, written: combined(graded, task.strategy) };
  }

  /** Says what is wrong, if the step cannot begin. */
  async #prepare({ files, agent: { user }, healthcheck }: Step): Promise<string | undefined> {
    if (files) {
      const isReceived = await this.#main.receive(files).then(
        () => true,
        () => false,
      );
      if (!isReceived) return "its files could not be copied in";
      const timeoutMs = this.settings.recipe.setup_timeout ?? SETUP_MS_DEFAULT;
      const script = '"$(command -v bash || echo sh)" ./setup.sh';
      if (existsSync(join(files, "setup.sh")) && !(await this.#main.run(script, { user, timeoutMs })))
        return "its setup.sh failed";
    }
    return this.#main.checkHealth(healthcheck, user);
  }

  #roundOf(step: Step): Plan {
    const { plan, task } = this;
    const { recipe } = this.settings;
    const solution = recipe.oracle
      ? [{ source: this.#main.stock(step.solution, "solve.sh"), target: "/solution" }]
      : [];
    const variables = recipe.oracle ? { DEBIAN_FRONTEND: "noninteractive", ...task.solutionEnv } : {};
    const check = {
      text: RUN_TESTS,
      timeoutMs: recipe.check_timeout ?? step.verifier.timeoutMs,
      memoryBytesMax:
        recipe.check_memory ?? recipe.memory ?? (step.verifier.environment ?? task.environment).memoryBytes,
      ignoresExit: true,
      reachesKeeper: true,
      place: () => this.#placeVerifier(step, solution),
    };
    this.#verifierLogs = undefined;
    return {
      ...plan,
      agent: recipe.oracle ? ORACLE : plan.agent,
      agentPlace: this.#space.placeIn(this.#main.site, {
        ...this.#main.enter(step.agent, variables, solution),
        isGuest: !recipe.oracle,
      }),
      agentView: { ...plan.agentView, task: plan.agentView.task.with({ instruction: step.instruction }) },
      limits: {
        ...plan.limits,
        timeoutMs: recipe.timeout ?? (step.agent.timeoutMs || TIMEOUT_SECONDS_DEFAULT * 1000),
        memoryBytesMax: recipe.memory ?? task.environment.memoryBytes,
      },
      // Tasks ask for servers, which the tests then call.
      keep_leftovers: true,
      scripts: { ...plan.scripts, check },
    };
  }

  async #placeVerifier(step: Step, solution: Mount[]): Promise<Place> {
    const { verifier } = step;
    const { context } = this;
    for (const { command, ...phase } of verifier.collect)
      if (!(await this.#main.run(command, phase))) context.warn(`its collect command failed: ${command}`);
    const taken = await takeArtifacts(this.#main, step.artifacts, context.warn);
    for (const { copy, destination } of taken)
      await keep(copy, join(folderOf(step), "artifacts", destination), context);

    const live = verifier.environment ? await this.#startApart(verifier.environment, taken) : this.#main;
    const logs = live.site.makeFolder(live.site.freshPath());
    this.#verifierLogs = logs;
    const mounts = [
      { source: live.stock(verifier.tests ?? new Map(), "test.sh", true), target: "/tests" },
      { source: logs, target: "/logs/verifier" },
      ...(live === this.#main ? solution : []),
    ];
    const distrusted = ["/logs", ...taken.map(({ source }) => source)];
    const options = {
      ...live.enter(verifier, verifier.env, mounts),
      secrets: ["/tests", "/logs/verifier"],
      distrusted,
      // Tests look for the agent's servers with ps and pgrep.
      seesOtherStages: true,
    };
    const place = this.#space.placeIn(live.site, options);
    return { enter: (entry) => ({ ...place.enter(entry), readReward: () => readVerifiersReward(logs) }) };
  }

  /** --image stands for the task's own environment, and not for one that only its verifier has. */
  #verifierBlueprint(environment: TaskEnvironment): Promise<Blueprint> {
    const isTasksOwn = JSON.stringify(environment.image) === JSON.stringify(this.task.environment.image);
    return blueprintOf(
      environment,
      this.settings,
      this.context.signal,
      isTasksOwn ? this.settings.blueprint.image : undefined,
    );
  }

  async #startApart(
    environment: TaskEnvironment,
    taken: readonly CollectedArtifact[],
  ): Promise<LiveEnvironment> {
    const site = await this.#space.addSite(await this.#verifierBlueprint(environment));
    const live = new LiveEnvironment(site, environment, this.context, this.settings.recipe.network);
    await live.start();
    await giveArtifacts(live, taken).catch(() =>
      this.context.warn("some artifacts could not be given to the verifier"),
    );
    return live;
  }

  async #keepVerifierLogs(step: Step, logs: string): Promise<void> {
    const { context } = this;
    await keep(logs, join(folderOf(step), "verifier"), context);
    for (const host of this.#space.unreachedHosts)
      context.warn(`${host} could not be reached, so a 0 may not be the agent's doing`);
  }
}

const folderOf = ({ name }: Step): string => (name === undefined ? "" : join("steps", name));

/** bubblewrap lets no program gain privileges, which would fail such a task through no fault of its agent. */
function requireWorkingSudo({ steps }: HarborTask, { image }: Blueprint): void {
  const users = steps.flatMap(({ agent, verifier }) => [
    agent.user ?? image?.user,
    verifier.user ?? image?.user,
  ]);
  const hasSudo = image?.layers?.some((layer) => existsSync(join(layer, "usr/bin/sudo")));
  if (hasSudo && users.some((user) => !/^(root|0)(:|$)/.test(user ?? "root")))
    throw new InfrastructureError(
      "sandbox_failed",
      "its user may need sudo, which does not work in bubblewrap. Add --engine podman",
    );
}

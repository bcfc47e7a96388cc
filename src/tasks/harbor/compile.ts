// From a Harbor task to a plan.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { commandAgent } from "../../agents/command-agent.js";
import { TIMEOUT_SECONDS_DEFAULT } from "../../recipe/limits.js";
import { SCRIPT_TIMEOUT_MS_DEFAULT } from "../../recipe/recipe.js";
import type { Action, AgentPlan, Check, Folder, Layout, Plan, Step } from "../../rollout/plan.js";
import { folderOf } from "../../sandboxes/archive.js";
import type { Blueprint } from "../../sandboxes/blueprint.js";
import type { Image } from "../../sandboxes/engine.js";
import { INSIDE } from "../../sandboxes/layout.js";
import { Network } from "../../sandboxes/network/network.js";
import { lacksSudo, NO_SUDO } from "../../sandboxes/set-id.js";
import type { Environment } from "../../sandboxes/variables.js";
import { attempt } from "../../scope/attempt.js";
import { InfrastructureError } from "../../scoring/infrastructure-error.js";
import type { CompileSettings } from "../folder-task.js";
import { equipmentOf } from "./equipment.js";
import {
  expanded,
  type HarborStep,
  type HarborTask,
  type Healthcheck,
  type TaskEnvironment,
} from "./harbor-task.js";
import { commandOf, withServices } from "./services.js";
import { writingTrajectory } from "./trajectory.js";

/** As Harbor runs every command, but an image need not have bash. */
const THROUGH_BASH = 'if command -v bash >/dev/null; then exec bash -c "$0"; fi; exec sh -c "$0"';
const throughBash = (script: string): string[] => ["/bin/sh", "-c", THROUGH_BASH, script];

const ORACLE = commandAgent(throughBash("/solution/solve.sh"), undefined, "empty");
const RUN_SETUP = throughBash('"$(command -v bash || echo sh)" ./setup.sh');
const TESTS_OUTPUT = "/logs/verifier/test-stdout.txt";
/** Tests may read their own output as they go, so it reaches the log only when they end or are stopped. */
const RUN_TESTS = `trap '${INSIDE.program} read ${TESTS_OUTPUT}' EXIT; trap exit TERM
if command -v bash >/dev/null; then bash -c /tests/test.sh; else /tests/test.sh; fi </dev/null >${TESTS_OUTPUT} 2>&1`;

/** The agent has the last two as well, so that what it leaves running cannot remove or replace the verifier's. */
const FOLDERS: readonly Folder[] = [
  { path: "/logs", subfolders: ["agent", "artifacts", "verifier"] },
  { path: "/logs/verifier" },
  { path: "/tests", hasImageFiles: true },
];

/** What is in these belongs to one step. */
const EMPTYING_LOGS = ["/logs/agent", "/logs/artifacts"].map(
  (path): Action => ({ kind: "replace", path, files: async () => folderOf() }),
);

/** `plain` is the plan that the recipe gives a plain task. A recipe's limits, image and network come before the task's. */
export function compile(task: HarborTask, plain: Plan, settings: CompileSettings): Plan {
  const trajectory = writingTrajectory(plain, settings.recipe);
  const steps = task.steps.map((given, index): Step => {
    const { prepare = [], collect = [], ...step } = stepOf(given, task, plain, settings);
    return {
      ...step,
      prepare: [...(index > 0 ? EMPTYING_LOGS : []), ...prepare],
      collect: [...trajectory, ...collect],
    };
  }) as [Step, ...Step[]];
  async function blueprint(signal?: AbortSignal): Promise<Blueprint> {
    const own = await blueprintOf(task.environment, task, settings, plain.scriptView.env, signal);
    // So that no agent is paid for whose work could not be graded.
    for (const { check } of steps) await check?.sandbox?.blueprint(signal);
    return { ...own, worker: steps[0].agent.user };
  }
  const sandbox = { ...plain.sandbox, blueprint, layout: layoutOf(task.environment, settings) };
  return { ...plain, sandbox, steps, combine: task.strategy };
}

async function blueprintOf(
  environment: TaskEnvironment,
  task: HarborTask,
  given: CompileSettings,
  served: Environment,
  signal?: AbortSignal,
): Promise<Blueprint> {
  const settings = await onSuitedEngine(task, given, signal);
  const { recipe, blueprint } = settings;
  const image = await imageOf(environment, task, settings, signal);
  const memory = recipe.memory ?? environment.memoryBytes;
  const own = {
    ...blueprint,
    image,
    workdir: environment.workdir ?? image.workdir ?? "/",
    network: new Network(recipe.network ?? environment.network),
    limits: {
      ...blueprint.limits,
      cpus: recipe.cpus ?? environment.cpus,
      // What the agent leaves running lives beside the verifier.
      memoryBytesMax: memory && memory + (recipe.check_memory ?? memory),
      memoryBytes: memory,
      diskBytes: recipe.disk ?? environment.diskBytes,
      gpus: environment.gpus,
    },
    diskBytes: recipe.disk ?? environment.diskBytes ?? blueprint.diskBytes,
  };
  return withServices(own, environment, {
    imageOf: (image) => imageOf({ image }, task, settings, signal),
    served,
    timeoutMs: recipe.setup_timeout || SCRIPT_TIMEOUT_MS_DEFAULT,
  });
}

function layoutOf(environment: TaskEnvironment, { recipe, inherited }: CompileSettings): Layout {
  return {
    network: recipe.network ?? environment.network,
    env: { ...environment.main?.env, ...expanded(environment.env, inherited) },
    folders: FOLDERS,
    prepare: [
      ...copying(environment.files),
      { kind: "services", which: "dependencies" },
      { kind: "entrypoint", command: commandOf(environment) },
      { kind: "services", which: "all" },
      ...waiting(environment.healthcheck),
    ],
  };
}

const copying = (folder: string | undefined): Action[] => (folder ? [{ kind: "copy", folder }] : []);

function waiting(healthcheck: Healthcheck | undefined, user?: string): Action[] {
  if (!healthcheck) return [];
  const { command, timeoutMs, ...retry } = healthcheck;
  const problem = `its healthcheck failed: ${command}`;
  return [{ kind: "run", command: throughBash(command), user, timeoutMs, problem, retry }];
}

function stepOf(step: HarborStep, task: HarborTask, plain: Plan, settings: CompileSettings): Step {
  const { recipe, inherited } = settings;
  const { name, files, verifier } = step;
  const { user, network, timeoutMs } = step.agent;
  const [{ agent }] = plain.steps;
  const kept = (...path: string[]): string => join(...(name === undefined ? [] : ["steps", name]), ...path);
  const solution = [{ path: "/solution", files: step.solution, executable: "solve.sh" }];
  const setupMs = recipe.setup_timeout ?? SCRIPT_TIMEOUT_MS_DEFAULT;
  const setup: Action[] =
    files && existsSync(join(files, "setup.sh"))
      ? [{ kind: "run", command: RUN_SETUP, user, timeoutMs: setupMs, problem: "its setup.sh failed" }]
      : [];
  const own = verifier.environment;
  const check: Check = {
    text: RUN_TESTS,
    limits: {
      timeoutMs: recipe.check_timeout ?? verifier.timeoutMs,
      graceMs: agent.limits.graceMs,
      memoryBytesMax: recipe.check_memory ?? recipe.memory ?? (own ?? task.environment).memoryBytes,
    },
    user: verifier.user,
    network: recipe.network ?? verifier.network,
    env: expanded(verifier.env, inherited),
    sandbox: own && {
      blueprint: async (signal) => ({
        ...(await blueprintOf(own, task, settings, plain.scriptView.env, signal)),
        worker: verifier.user,
      }),
      // As in Harbor: that check is for what runs beside the agent.
      layout: layoutOf({ ...own, healthcheck: undefined }, settings),
    },
    folders: [
      { path: "/tests", files: verifier.tests, executable: "test.sh", hasImageFiles: true, isSecret: true },
      { path: "/logs/verifier", isSecret: true, keptAs: kept("verifier") },
      ...(recipe.oracle && !own ? solution : []),
    ],
    rewardFiles: ["/logs/verifier/reward.json", "/logs/verifier/reward.txt"],
    faults: recipe.check_faults,
    ignoresExit: true,
    // Tests look for the agent's servers with ps and pgrep.
    seesOtherStages: true,
  };
  const given: AgentPlan = {
    run: (stage) => agent.run({ ...stage, equipment: equipmentOf(task, inherited) }),
    view: { ...agent.view, task: agent.view.task.with({ instruction: step.instruction }) },
    limits: {
      ...agent.limits,
      timeoutMs: recipe.timeout ?? (timeoutMs || TIMEOUT_SECONDS_DEFAULT * 1000),
      memoryBytesMax: recipe.memory ?? task.environment.memoryBytes,
    },
    user,
    network: recipe.network ?? network,
    // Tasks ask for servers, which the tests then call.
    keepsLeftovers: true,
  };
  // Only --oracle requires the variables that a solution needs.
  const env = attempt(() => expanded({ DEBIAN_FRONTEND: "noninteractive", ...task.solutionEnv }, inherited));
  const solving = { ...given, run: ORACLE, isInImage: true, env, folders: solution };
  return {
    name,
    prepare: [...copying(files), ...setup, ...waiting(step.healthcheck, user)],
    agent: recipe.oracle ? solving : given,
    solution: env && step.solution.has("solve.sh") ? solving : undefined,
    collect: verifier.collect.map(({ command, service, ...rest }) => ({
      ...(service === undefined ? { kind: "run" } : { kind: "run in service", service }),
      command: throughBash(command),
      problem: `its collect command failed: ${command}`,
      ...rest,
    })),
    artifacts: [
      { source: "/logs/agent", keptAs: kept("agent"), isLog: true },
      { source: "/logs/artifacts", keptAs: kept("artifacts/logs/artifacts") },
      ...step.artifacts.map(({ destination, ...rest }) => ({
        ...rest,
        keptAs: kept("artifacts", destination),
      })),
    ],
    check,
    rewardsMin: step.rewardsMin,
  };
}

/** All of a task's sandboxes are on one engine. If its user lacked sudo there, it would fail through no fault of its agent. */
async function onSuitedEngine(
  task: HarborTask,
  settings: CompileSettings,
  signal?: AbortSignal,
): Promise<CompileSettings> {
  const stages = task.steps.flatMap(({ agent, verifier }) => [
    { ...agent, environment: undefined },
    verifier,
  ]);
  for (const { user, environment = task.environment } of stages) {
    if (!lacksSudo(await imageOf(environment, task, settings, signal), [user])) continue;
    const other = await settings.withSudo();
    if (!other) throw new InfrastructureError("sandbox_failed", NO_SUDO);
    return other;
  }
  return settings;
}

async function imageOf(
  { image }: Pick<TaskEnvironment, "image">,
  task: HarborTask,
  { images, givenImage }: CompileSettings,
  signal?: AbortSignal,
): Promise<Image> {
  // --image stands for the task's own image, and not for one that only its verifier has.
  const isTasksOwn = JSON.stringify(image) === JSON.stringify(task.environment.image);
  const found = (isTasksOwn && (await givenImage(signal))) || (await images.get(image, signal));
  if (!found.isOpaque) return found;
  throw new InfrastructureError(
    "image_failed",
    `The entrypoint and healthcheck of ${found.name} cannot be read from this machine. Put the image in a registry, and sign in to that with docker or podman`,
  );
}

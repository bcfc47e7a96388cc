import { existsSync, realpathSync } from "node:fs";
import { basename, join, posix, relative } from "node:path";
import { Network } from "../../sandboxes/network/network.js";
import { MAIN } from "../../sandboxes/services/service.js";
import { digestOf } from "../folder-digest.js";
import type { Means } from "../folder-task.js";
import { readCompose } from "./compose/containers.js";
import { COMPOSE_FILE } from "./compose/file.js";
import { harborVariables, MAIN_IMAGE_NAME } from "./compose/harbor-variables.js";
import {
  type EnvironmentConfig,
  type HealthcheckConfig,
  type NetworkConfig,
  parseConfig,
  type StepConfig,
  type TaskConfig,
  unsupportedIn,
} from "./config.js";
import { fileSetOf, filesIn, textOf } from "./files.js";
import type { HarborStep, HarborTask, Healthcheck, TaskEnvironment, Verifier } from "./harbor-task.js";

const CANARY_LINES = /^(?:[ \t]*(?:<!--.*canary.*-->|#.*canary.*)[ \t]*(?:\n|$))*(?:[ \t]*\n)*/i;

interface Source {
  folder: string;
  config: TaskConfig;
  /** An image is given in place of the task's own. */
  hasOtherImage: boolean;
  means?: Means;
  composeVariables: Set<string>;
}

const milliseconds = (seconds = 0): number => Math.ceil(seconds * 1000);
const bytes = (mebibytes: number | undefined): number | undefined =>
  mebibytes ? mebibytes * 2 ** 20 : undefined;

/** An error's message says what is wrong with the task, as in "it needs a GPU". */
export async function readHarborTask(
  path: string,
  hasOtherImage: boolean,
  means?: Means,
): Promise<HarborTask> {
  const folder = realpathSync(path);
  const config = parseConfig(textOf(folder, "task.toml"));
  const lacking = unsupportedIn(config, means?.hasGpus ?? false);
  if (lacking) throw new Error(`it needs ${lacking}`);
  const source = { folder, config, hasOtherImage, means, composeVariables: new Set<string>() };
  const environment = await environmentOf(config.environment, join(folder, "environment"), source);
  const steps: HarborStep[] = [];
  for (const step of config.steps.length > 0 ? config.steps : [undefined])
    steps.push(await stepOf(step, environment, source));
  const parts = ["environment", "tests", "solution", "steps"].flatMap((part) =>
    filesIn(join(folder, part), folder).map(([name, file]): [string, string] => [`${part}/${name}`, file]),
  );
  const texts = ["task.toml", "instruction.md"].filter((name) => existsSync(join(folder, name)));
  const files = [...texts.map((name): [string, string] => [name, join(folder, name)]), ...parts];
  return {
    name: basename(path),
    files,
    metadata: config.metadata,
    environment,
    mcpServers: config.environment.mcp_servers,
    skillsFolder: config.environment.skills_dir || undefined,
    solutionEnv: config.solution.env,
    steps,
    composeVariables: [...source.composeVariables],
    strategy: config.multi_step_reward_strategy,
  };
}

function networkOf({ network_mode, allowed_hosts = [] }: NetworkConfig): string | undefined {
  if (allowed_hosts.length > 0 && network_mode !== "allowlist")
    throw new Error('it has allowed_hosts without network_mode = "allowlist"');
  if (network_mode !== "allowlist") return network_mode && (network_mode === "public" ? "any" : "none");
  // With a dot at the end, a host that is called "host" or "any" is only that.
  const hosts = allowed_hosts.map((host) => host.trim().replace(/^(none|any|host)$/i, "$1."));
  if (hosts.some((host) => /[\s,]/.test(host))) throw new Error("each of its allowed_hosts must be one host");
  return new Network(hosts.join() || "none").text;
}

const healthcheckOf = (given: HealthcheckConfig | undefined): Healthcheck | undefined =>
  given && {
    command: given.command,
    intervalMs: milliseconds(given.interval_sec),
    timeoutMs: milliseconds(given.timeout_sec),
    startPeriodMs: milliseconds(given.start_period_sec),
    startIntervalMs: milliseconds(given.start_interval_sec),
    retries: given.retries,
  };

async function environmentOf(
  config: EnvironmentConfig,
  context: string,
  source: Source,
): Promise<TaskEnvironment> {
  const { docker_image: reference, cpus } = config;
  const isBuilt = existsSync(join(context, "Dockerfile"));
  const buildMs = milliseconds(config.build_timeout_sec);
  const [main, ...services] = existsSync(join(context, COMPOSE_FILE))
    ? await readCompose({
        task: source.folder,
        folder: context,
        variables: harborVariables(config, context, source.means, source.composeVariables),
        buildMs,
        mainImageNames: [MAIN_IMAGE_NAME, reference ?? ""],
      })
    : [];
  // Harbor builds a Dockerfile whatever the service's image is called, and builds nothing if it has a docker_image.
  const composed =
    main?.image && ("context" in main.image ? !reference : reference || !isBuilt) ? main.image : undefined;
  if (!reference && !isBuilt && !composed && !source.hasOtherImage)
    throw new Error("it has neither a docker_image nor a Dockerfile");
  const files = filesIn(context, source.folder);
  return {
    image:
      composed ??
      (reference ? { reference } : { context, digest: await digestOf(files), timeoutMs: buildMs }),
    files: !isBuilt && !main && files.length > 0 && basename(context) === "environment" ? context : undefined,
    workdir: config.workdir ?? main?.workdir,
    env: config.env,
    cpus: main?.cpus ?? cpus,
    network: networkOf(config) ?? (config.allow_internet === false ? "none" : "any"),
    memoryBytes: main?.memoryBytes ?? bytes(config.memory_mb ?? config.memory),
    diskBytes: bytes(config.storage_mb ?? config.storage),
    gpus: config.gpus || undefined,
    healthcheck: healthcheckOf(config.healthcheck),
    main,
    services,
  };
}

/** Undefined stands for the agent's own. */
function serviceIn({ services }: TaskEnvironment, name: string): string | undefined {
  if (name !== MAIN && !services.some((service) => service.name === name))
    throw new Error(`it names the service ${name}, which its ${COMPOSE_FILE} does not start`);
  return name === MAIN ? undefined : name;
}

async function stepOf(
  step: StepConfig | undefined,
  environment: TaskEnvironment,
  source: Source,
): Promise<HarborStep> {
  const { folder, config } = source;
  const place = step ? join("steps", step.name) : "";
  const [files, solution] = ["workdir", "solution"].map((name) => join(folder, place, name)) as [
    string,
    string,
  ];
  const artifacts = [...config.artifacts, ...(step?.artifacts ?? [])];
  const { min_reward = {} } = step ?? {};
  return {
    name: step?.name,
    instruction: textOf(folder, join(place, "instruction.md")).replace(CANARY_LINES, ""),
    files: step && existsSync(files) ? realpathSync(files) : undefined,
    healthcheck: healthcheckOf(step?.healthcheck),
    agent: {
      timeoutMs: milliseconds(step?.agent.timeout_sec ?? config.agent.timeout_sec),
      user: step?.agent.user ?? config.agent.user,
      network: networkOf(step?.agent ?? {}) ?? networkOf(config.agent) ?? environment.network,
    },
    verifier: await verifierOf(step, environment, source),
    artifacts: artifacts.map(({ source, destination, exclude, service }) => ({
      source,
      destination: posix.join(".", destination || source),
      exclude,
      service: serviceIn(environment, service),
    })),
    solution: fileSetOf(folder, existsSync(solution) ? solution : join(folder, "solution")),
    rewardsMin: typeof min_reward === "number" ? { reward: min_reward } : min_reward,
  };
}

async function verifierOf(
  step: StepConfig | undefined,
  shared: TaskEnvironment,
  source: Source,
): Promise<Verifier> {
  const { folder, config } = source;
  // The step's come first.
  const levels = [
    ...(step ? [{ verifier: step.verifier, tests: join(folder, "steps", step.name, "tests") }] : []),
    { verifier: config.verifier, tests: join(folder, "tests") },
  ];
  const first = <Value>(pick: (verifier: TaskConfig["verifier"]) => Value | undefined): Value | undefined =>
    levels.map(({ verifier }) => pick(verifier)).find((value) => value !== undefined);
  const isSeparate = first((it) => it.environment_mode ?? (it.environment && "separate")) === "separate";
  const bundle = levels.find(
    ({ verifier, tests }) =>
      isSeparate &&
      (verifier.environment?.docker_image ||
        ["Dockerfile", COMPOSE_FILE].some((name) => existsSync(join(tests, name)))),
  );
  const docker_image = bundle ? bundle.verifier.environment?.docker_image : config.environment.docker_image;
  const own = { ...(first((it) => it.environment) ?? config.environment), docker_image };
  const environment = isSeparate
    ? await environmentOf(own, bundle?.tests ?? join(folder, "environment"), source)
    : undefined;
  const tests = bundle ? undefined : fileSetOf(folder, ...levels.map((level) => level.tests).reverse());
  if (tests && !tests.has("test.sh"))
    throw new Error(`it has no ${relative(folder, levels[0]?.tests ?? "")}/test.sh`);
  return {
    timeoutMs: milliseconds(first((it) => it.timeout_sec)),
    user: first((it) => it.user),
    network: first(networkOf) ?? (environment ?? shared).network,
    env: { ...config.verifier.env, ...step?.verifier.env },
    collect: [...config.verifier.collect, ...(step?.verifier.collect ?? [])].map(
      ({ command, timeout_sec, user, service }) => ({
        command,
        timeoutMs: milliseconds(timeout_sec),
        user,
        service: serviceIn(shared, service),
      }),
    ),
    environment,
    tests,
  };
}

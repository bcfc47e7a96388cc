// From a compose file to what each of its services is, with every path and name resolved.
import { hash } from "node:crypto";
import { existsSync, realpathSync, statSync } from "node:fs";
import { posix, relative, resolve } from "node:path";
import type { Healthcheck } from "../../../sandboxes/engine.js";
import type { TaskImage } from "../../../sandboxes/images/task-images.js";
import { isWithin } from "../../../sandboxes/layout.js";
import type { Membership } from "../../../sandboxes/network/subnet.js";
import { MEMBERS_MAX } from "../../../sandboxes/network/subnet.js";
import { type Condition, MAIN, type ServiceRules, type Volume } from "../../../sandboxes/services/service.js";
import { digestOf } from "../../folder-digest.js";
import { filesIn, textOf } from "../files.js";
import { COMPOSE_FILE, type Project, parseCompose, withOwnVariables } from "./file.js";
import { type ComposeFile, type ServiceConfig, size } from "./schema.js";
import { readEnvFile } from "./variables.js";

const CONDITIONS = {
  service_started: "started",
  service_healthy: "healthy",
  service_completed_successfully: "completed",
} as const;
/** Docker's is half of the machine's memory. */
const TMPFS_BYTES_DEFAULT = 2 ** 30;

/** What is absent is the image's, or the task's. */
export interface Container extends ServiceRules {
  image?: TaskImage;
  entrypoint?: string[];
  command?: string[];
  user?: string;
  workdir?: string;
  env: Record<string, string>;
  /** Null switches the image's off. */
  healthcheck?: Partial<Healthcheck> | null;
  volumes: Volume[];
  /** The size of each. */
  memoryFolders: Record<string, number>;
  membership: Membership;
  cpus?: number;
  memoryBytes?: number;
  processesMax?: number;
}

export interface ComposeRequest extends Project {
  buildMs: number;
  /** These names stand for the task's own image. */
  mainImageNames: readonly string[];
}

const wrong = (what: string): Error => new Error(`its ${COMPOSE_FILE} ${what}`);

/** The main service comes first, whether the file names it or not. */
export async function readCompose(given: ComposeRequest): Promise<[Container, ...Container[]]> {
  const request = { ...given, ...withOwnVariables(given) };
  const file = parseCompose(request);
  const configs = new Map<string, ServiceConfig>(Object.entries({ [MAIN]: {}, ...file.services }));
  const names = namesToStart(configs);
  if (names.length > MEMBERS_MAX) throw wrong(`has over ${MEMBERS_MAX} services`);
  const containers: Container[] = [];
  for (const name of names) containers.push(await containerOf(name, configs, file, request));
  return containers as [Container, ...Container[]];
}

function dependenciesOf(name: string, configs: Map<string, ServiceConfig>): Record<string, Condition> {
  const { links = [], depends_on = {} } = configs.get(name) ?? {};
  const all = {
    ...Object.fromEntries(links.map((link) => [link.split(":")[0], {}])),
    ...depends_on,
  } as typeof depends_on;
  const entries = Object.entries(all).flatMap(
    ([other, { condition = "service_started", required = true }]) => {
      if (required && !configs.has(other))
        throw wrong(`has ${name} depend on ${other}, which it does not have`);
      if (other === MAIN && CONDITIONS[condition] === "completed")
        throw wrong(`has ${name} wait for main to end`);
      return required || (configs.has(other) && !configs.get(other)?.profiles)
        ? [[other, CONDITIONS[condition]]]
        : [];
    },
  );
  return Object.fromEntries(entries);
}

/** One that has a profile is started only if another depends on it. */
function namesToStart(configs: Map<string, ServiceConfig>): string[] {
  const found = new Set<string>();
  function visit(name: string, path: readonly string[]): void {
    if (path.includes(name))
      throw wrong(`has services that depend on each other (${[...path, name].join(", ")})`);
    if (found.has(name)) return;
    found.add(name);
    for (const other of Object.keys(dependenciesOf(name, configs))) visit(other, [...path, name]);
  }
  visit(MAIN, []);
  for (const [name, { profiles = [] }] of configs) if (profiles.length === 0) visit(name, []);
  return [...found];
}

async function containerOf(
  name: string,
  configs: Map<string, ServiceConfig>,
  file: ComposeFile,
  request: ComposeRequest,
): Promise<Container> {
  const config = configs.get(name) as ServiceConfig;
  const { restart = "no", deploy, volumes = [] } = config;
  const limits = deploy?.resources?.limits;
  const isAlways = restart === "always" || restart === "unless-stopped";
  const failed = restart.startsWith("on-failure") ? Number(restart.split(":")[1]) || Infinity : 0;
  const isInMemory = ({ type }: (typeof volumes)[number]): boolean => type === "tmpfs";
  const memoryFolders = [
    ...(config.tmpfs ?? []).map((it) => [
      it.split(":")[0],
      size.safeParse(/[:,]size=([^,]+)/.exec(it)?.[1]).data,
    ]),
    ...volumes.filter(isInMemory).map(({ target, tmpfs }) => [target, tmpfs?.size]),
    ...(config.shm_size ? [["/dev/shm", config.shm_size]] : []),
  ];
  return {
    name,
    image: await imageOf(name, configs, request),
    entrypoint: config.entrypoint,
    command: config.command,
    user: config.user,
    workdir: config.working_dir,
    env: { ...envFilesOf(config, request), ...assigned(config.environment, request) },
    healthcheck: healthcheckOf(config),
    dependencies: dependenciesOf(name, configs),
    restarts: isAlways ? { failed: Infinity, succeeded: Infinity } : { failed, succeeded: 0 },
    keepsInput: Boolean(config.stdin_open || config.tty),
    volumes: volumes.flatMap((it) => (isInMemory(it) ? [] : volumeOf(it, name, file, request))),
    memoryFolders: Object.fromEntries(
      memoryFolders.map(([path, bytes]) => [path, bytes || TMPFS_BYTES_DEFAULT]),
    ),
    membership: membershipOf(name, configs, file),
    cpus: config.cpus || limits?.cpus || undefined,
    memoryBytes: config.mem_limit || limits?.memory || undefined,
    processesMax: config.pids_limit || limits?.pids || undefined,
  };
}

/** A task is someone else's, so it may name nothing of this machine. */
function pathIn({ task, folder }: Project, given: string): string {
  const path = resolve(folder, given);
  if (/^~|^\w+:\/\/|^git@/.test(given) || !isWithin(existsSync(path) ? realpathSync(path) : path, task))
    throw wrong(`names ${given}, which is outside the task's folder`);
  return path;
}

function assigned(given: ServiceConfig["environment"] = {}, { variables }: Project): Record<string, string> {
  const entries = Object.entries(given).map(([name, value]) => [name, value ?? variables.get(name)]);
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
}

function envFilesOf({ env_file = [] }: ServiceConfig, project: Project): Record<string, string> {
  const tables = env_file.map(({ path = "", required = true }) => {
    const file = pathIn(project, path);
    return required || existsSync(file)
      ? readEnvFile(textOf(project.task, relative(project.task, file)), project.variables)
      : {};
  });
  return Object.assign({}, ...tables);
}

/** Undefined stands for the task's own image. */
async function imageOf(
  name: string,
  configs: Map<string, ServiceConfig>,
  request: ComposeRequest,
): Promise<TaskImage | undefined> {
  const { image, build: own } = configs.get(name) as ServiceConfig;
  const build = own ?? (image && [...configs.values()].find((it) => it.image === image && it.build)?.build);
  if (!build) {
    if (!image && name !== MAIN) throw wrong(`gives ${name} neither an image nor a build`);
    return !image || request.mainImageNames.includes(image) ? undefined : { reference: image };
  }
  const context = pathIn(request, build.context ?? ".");
  const file = pathIn(request, resolve(context, build.dockerfile ?? "Dockerfile"));
  if (!existsSync(file)) throw new Error(`it has no ${relative(request.task, file)}`);
  const settings = {
    dockerfile: relative(context, file),
    stage: build.target,
    args: assigned(build.args, request),
  };
  const files = await digestOf([["", file], ...filesIn(context, request.task)]);
  const digest = hash("sha256", JSON.stringify([files, settings]));
  const shown = `${relative(resolve(request.task, ".."), request.folder)} (${name})`;
  return { ...settings, context, digest, timeoutMs: request.buildMs, name: shown };
}

function healthcheckOf({ healthcheck: given }: ServiceConfig): Container["healthcheck"] {
  if (!given) return undefined;
  const [kind, ...words] = given.test ?? [];
  if (given.disable || kind === "NONE") return null;
  const all = {
    command: kind && (kind === "CMD" ? words : ["/bin/sh", "-c", ...words]),
    timeoutMs: given.timeout,
    intervalMs: given.interval,
    startPeriodMs: given.start_period,
    retries: given.retries,
  };
  return Object.fromEntries(Object.entries(all).filter(([, value]) => value));
}

function volumeOf(
  { type, source, target: given = "", read_only, volume }: NonNullable<ServiceConfig["volumes"]>[number],
  service: string,
  file: ComposeFile,
  project: Project,
): Volume[] {
  const target = posix.resolve("/", given);
  const common = { target, isWritable: !read_only };
  // Older tasks mount Harbor's folders of logs themselves.
  if (service === MAIN && source === target && /^\/logs\/(agent|artifacts|verifier)$/.test(target)) return [];
  if (service === MAIN && /^\/(logs|tests|solution)(\/|$)/.test(target))
    throw wrong(`mounts ${target} in main, where Reins has a folder of its own`);
  if (type === "bind") {
    const path = pathIn(project, source ?? "");
    const stats = statSync(path, { throwIfNoEntry: false });
    // It refuses links that lead out of the task.
    if (stats?.isDirectory()) filesIn(path, project.task);
    return [{ ...common, name: path, seed: stats && { path } }];
  }
  if (source && !Object.hasOwn(file.volumes ?? {}, source))
    throw wrong(`does not declare the volume ${source}`);
  return [{ ...common, name: source || `${service}:${target}`, seed: volume?.nocopy ? undefined : "image" }];
}

function membershipOf(name: string, configs: Map<string, ServiceConfig>, file: ComposeFile): Membership {
  const {
    hostname,
    container_name,
    network_mode,
    networks = {},
    extra_hosts,
  } = configs.get(name) as ServiceConfig;
  const joined =
    network_mode === "none" ? [] : Object.keys(networks).length > 0 ? Object.keys(networks) : ["default"];
  const undeclared = joined.find((it) => it !== "default" && !Object.hasOwn(file.networks ?? {}, it));
  if (undeclared) throw wrong(`does not declare the network ${undeclared}`);
  const links = [...configs.values()].flatMap(({ links = [] }) => links.map((link) => link.split(":")));
  const aliases = [
    ...Object.values(networks).flatMap(({ aliases = [] }) => aliases),
    ...links.flatMap(([other, alias]) => (other === name && alias) || []),
  ];
  return {
    hostname: hostname ?? name,
    names: [name, hostname, container_name, ...aliases].flatMap((it) => it ?? []),
    networks: joined,
    isInternal: joined.every((it) => file.networks?.[it]?.internal),
    extraHosts: extra_hosts,
  };
}

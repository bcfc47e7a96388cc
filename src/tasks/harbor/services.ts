// From a task's compose file to blueprints: the main sandbox's, and one for each service.
import { judgeVariableNames } from "../../agents/gateway-variables.js";
import type { Blueprint, Service } from "../../sandboxes/blueprint.js";
import type { Image } from "../../sandboxes/engine.js";
import { healthcheckWith } from "../../sandboxes/images/settings.js";
import type { TaskImage } from "../../sandboxes/images/task-images.js";
import { PrivateFiles } from "../../sandboxes/private-files.js";
import type { Environment } from "../../sandboxes/variables.js";
import type { Container } from "./compose/containers.js";
import type { TaskEnvironment } from "./harbor-task.js";

const NOTHING = { mounts: [], hidden: [] };

export interface ServiceSettings {
  imageOf(image: TaskImage): Promise<Image>;
  /** The judge's variables, among others. */
  served: Environment;
  timeoutMs: number;
}

export async function withServices(
  blueprint: Blueprint,
  { image, main, services }: TaskEnvironment,
  settings: ServiceSettings,
): Promise<Blueprint> {
  if (!main) return blueprint;
  const images = await Promise.all(services.map((it) => settings.imageOf(it.image ?? image)));
  const others = services.map((it, index) => serviceOf(it, { ...blueprint, image: images[index] }, settings));
  const plan = { services: others, dependencies: main.dependencies, timeoutMs: settings.timeoutMs };
  return {
    ...shaped(blueprint, main),
    limits: { ...blueprint.limits, processesMax: blueprint.limits.processesMax ?? main.processesMax },
    services: others.length > 0 ? plan : undefined,
  };
}

/** Unless all that it does is to keep the container alive. */
export function commandOf({ main }: TaskEnvironment): string[] | undefined {
  const isIdle = /^(\S*sh -c )?(sleep infinity|tail -f \/dev\/null|\S*sh)$/.test(
    main?.command?.join(" ") ?? "",
  );
  return isIdle ? undefined : main?.command;
}

function serviceOf(container: Container, base: Blueprint, { served }: ServiceSettings): Service {
  const { name, dependencies, restarts, keepsInput, cpus, memoryBytes, processesMax } = container;
  const blueprint: Blueprint = {
    ...shaped(base, container),
    workdir: container.workdir ?? base.image?.workdir ?? "/",
    worker: undefined,
    limits: { cpus, memoryBytes, memoryBytesMax: memoryBytes, processesMax },
    // A service sees nothing of this machine.
    access: { agent: NOTHING, scripts: NOTHING, privateFiles: new PrivateFiles(), cwd: "/" },
    mountedAgent: undefined,
    lent: undefined,
    passedNames: [],
  };
  return { name, blueprint, env: withJudge(container.env, served), dependencies, restarts, keepsInput };
}

/** As under Docker, another entrypoint does without the image's command. */
function shaped(blueprint: Blueprint, container: Container): Blueprint {
  const { entrypoint, command, user, healthcheck, volumes, memoryFolders, membership } = container;
  const own = blueprint.image as Image;
  const image = {
    ...own,
    entrypoint: entrypoint ?? own.entrypoint,
    command: command ?? (entrypoint ? [] : own.command),
    user: user ?? own.user,
    healthcheck: healthcheck === null ? undefined : healthcheckWith(own.healthcheck, healthcheck),
  };
  // What is learned of an image is kept by its identity.
  const isSame = [entrypoint, command, user, healthcheck].every((it) => it === undefined);
  return { ...blueprint, image: isSame ? own : image, volumes, memoryFolders, membership };
}

/** A service that asks for one of the judge's variables gets them all, since a key is no use without its address. */
function withJudge(env: Environment, served: Environment): Environment {
  const names = served.REINS_JUDGE === undefined ? [] : judgeVariableNames();
  const fill = (text: string): string =>
    text.replace(/\$\{(\w+)\}/g, (whole, name) => (names.includes(name) && served[name]) || whole);
  const entries = Object.entries(env).map(([name, text]) => [name, fill(text)] as const);
  if (entries.every(([name, text]) => text === env[name])) return env;
  return Object.fromEntries([...names.map((name) => [name, served[name] ?? ""]), ...entries]);
}

import { statfsSync } from "node:fs";
import { BadInputError } from "../errors/bad-input.js";
import { messageOf } from "../scope/message.js";
import { type Access, accessFor, type Needs } from "./access.js";
import type { Command } from "./command-files.js";
import { requireCopyable } from "./copied-files.js";
import type { Engine, EngineRequest, Image } from "./engine.js";
import { chooseEngine } from "./engines.js";
import { sandboxesFolder } from "./folders.js";
import { type ImageSource, imageSourceOf, provideImage, type Watcher } from "./images/provide.js";
import { canLend, lendInstalled } from "./lending.js";
import { MountedAgent } from "./mounted-agent.js";
import { Network } from "./network/network.js";
import type { RelayOptions } from "./network/relay.js";
import type { Dependencies, ServiceRules, Volume } from "./services/service.js";
import { engineForSudo, lacksSudo, NO_SUDO } from "./set-id.js";
import type { LentFiles } from "./steps.js";
import type { Environment } from "./variables.js";

const DISK_BYTES_DEFAULT = 10 * 2 ** 30;
/** Of what a sandbox may write. /tmp is in memory. */
const TEMPORARY_SHARE = 0.1;

/** All that is worked out once, for every sandbox of a recipe or a command. */
export interface Blueprint extends RelayOptions {
  engine: Engine;
  image?: Image;
  /** Default: the image's working folder, or else an empty one. */
  workdir?: string;
  /** Whose that is, if Reins must make it. Default: the image's user's. */
  worker?: string;
  mountedAgent?: MountedAgent;
  lent?: LentFiles;
  access: Access;
  /** The same for an agent whose files are known only later. */
  accessFor(agent: Command): Access;
  passedNames?: readonly string[];
  limits: EngineRequest["limits"];
  diskBytes: number;
  /** Without it, /tmp is the image's own. */
  temporaryBytes?: number;
  /** Further file systems in memory, with the size of each. */
  memoryFolders?: Readonly<Record<string, number>>;
  volumes?: readonly Volume[];
  services?: ServicePlan;
}

export interface Service extends ServiceRules {
  /** Its image says what it runs, as whom, and how its health is checked. */
  blueprint: Blueprint;
  /** Values that point at the gateway are led through the relay. */
  env: Environment;
}

export interface ServicePlan {
  services: readonly Service[];
  /** Those of the agent's own sandbox. */
  dependencies: Dependencies;
  /** For all of them to be ready. */
  timeoutMs: number;
}

export interface BlueprintRequest extends Omit<Needs, "hasImage"> {
  /** Default: what `settings.image` means in `folder`. */
  imageSource?: ImageSource;
  /** For the whole sandbox. */
  limits?: Omit<EngineRequest["limits"], "cpus">;
  /** Each task brings an image, in which things are installed. */
  hasTaskImages?: boolean;
}

function refuse(cause: unknown): never {
  throw new BadInputError(`${messageOf(cause).replace(/\.$/, "")}. Nothing was run.`, { cause });
}

/** Throws a `BadInputError` that says what to do if no such sandbox can be made. */
export async function drawBlueprint(request: BlueprintRequest, watcher?: Watcher): Promise<Blueprint> {
  const { settings, folder, command, hasTaskImages = false } = request;
  const network = new Network(settings.network);
  const engine = await chooseEngine(settings, hasTaskImages);
  const hasImage = hasTaskImages || settings.image !== undefined;
  if (!hasImage && !engine.sharesFiles)
    throw new BadInputError(
      `${engine.name} cannot run this machine's own programs. Name an image with --image, or add --no-sandbox. Nothing was run.`,
    );
  const access = accessFor({ ...request, hasImage });
  const accesses = new Map<string, Access>();
  const image =
    settings.image === undefined
      ? undefined
      : await provideImage(
          request.imageSource ?? imageSourceOf(settings.image, folder),
          engine,
          watcher,
        ).catch(refuse);
  if (image && lacksSudo(image)) {
    const other = await engineForSudo(settings.engine);
    if (other) return drawBlueprint({ ...request, settings: { ...settings, engine: other } }, watcher);
    watcher?.onProgress?.(`Image ${image.name}: ${NO_SUDO}`);
  }
  const { bavail, bsize } = statfsSync(sandboxesFolder());
  const roomBytes = engine.sharesFiles ? Math.max((bavail * bsize) / 2, 2 ** 20) : Infinity;
  const diskBytes = settings.disk || Math.min(DISK_BYTES_DEFAULT, roomBytes);
  const [program] = hasImage && (engine.sharesFiles || canLend(engine)) ? command : [];
  const found = program ? await MountedAgent.find(program, folder) : undefined;
  const mountedAgent = engine.sharesFiles || found?.isWorthLending ? found : undefined;
  const lent = canLend(engine)
    ? await lendInstalled(engine, access, mountedAgent, watcher ?? {}).catch(refuse)
    : undefined;
  if (!engine.sharesFiles) {
    const sources = [...access.agent.mounts, ...access.scripts.mounts].map(({ source }) => source);
    await requireCopyable(
      sources.filter((source) => !lent?.sources.includes(source)),
      access,
    );
  }
  return {
    engine,
    image,
    mountedAgent,
    lent,
    access,
    accessFor(agent) {
      const key = agent.started.join();
      const own = accesses.get(key) ?? accessFor({ ...request, ...agent, hasImage });
      accesses.set(key, own);
      return own;
    },
    network,
    passedNames: settings.pass_env,
    limits: { ...request.limits, cpus: settings.cpus, diskBytes: settings.disk },
    diskBytes,
    temporaryBytes: hasImage ? undefined : Math.ceil((settings.disk || DISK_BYTES_DEFAULT) * TEMPORARY_SHARE),
  };
}

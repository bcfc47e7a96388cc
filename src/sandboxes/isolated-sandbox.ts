import { randomUUID } from "node:crypto";
import { posix } from "node:path";
import type { SandboxFacts } from "../recipe/sandbox-settings.js";
import type { RewardFile } from "../scoring/evidence.js";
import type { FileAccess } from "../sessions/file-access.js";
import { type Archive, bounded, fileOf, folderOf } from "./archive.js";
import type { Blueprint } from "./blueprint.js";
import { changesThrough, isEmpty } from "./changes.js";
import { copyIn } from "./copied-files.js";
import { watchDisk } from "./disk-watch.js";
import type { EngineRequest, Loss } from "./engine.js";
import { baseEnvironment } from "./environment.js";
import { filesThrough } from "./files.js";
import { FirstProcess } from "./first-process.js";
import { INSIDE, isWithin, type Mount, pathInside } from "./layout.js";
import { LiveTrees } from "./live-trees.js";
import type { Relay } from "./network/relay.js";
import { realPath } from "./readable.js";
import { readReward, receiveReward } from "./reward-file.js";
import type { Launcher, Role, Sandbox, Stage, StageRequest } from "./sandbox.js";
import { ownPathOf, type StageOptions, StageViews } from "./stage-views.js";
import { archiveFrom, putFolder } from "./stream/archives.js";
import { getThrough, type PutOptions, putThrough } from "./transfer.js";

/** What the image itself may hold at a path that is copied out, beside all that the sandbox may write. */
const IMAGE_BYTES_MAX = 10 * 2 ** 30;

/** Starts programs that have no task or reward files. */
export interface SandboxedLauncher extends Launcher {
  files: FileAccess;
  /** What they inherit. */
  env: Record<string, string>;
}

export interface IsolationOptions {
  mounts?: readonly Mount[];
  inheritsStdio?: boolean;
  sharedFolder?: EngineRequest["sharedFolder"];
  /** Variables that point there are led through the relay. */
  gatewayUrl?: string;
  onWait?: EngineRequest["onWait"];
}

type Mounts = Pick<StageOptions, "mounts">;

/** A sandbox that an engine makes: with a work folder and a home, and a view of the files for each role. */
export class IsolatedSandbox implements Sandbox {
  /** An image that has a working folder of its own keeps the work there. */
  readonly workdir: string;
  readonly relay: Relay;
  #wasOverfull = false;
  readonly #first: FirstProcess;
  readonly #views: StageViews;
  readonly #trees = new LiveTrees();
  #endWatch: (() => void) | undefined;

  /** `folder` is the engine's on this machine. */
  constructor(
    readonly blueprint: Blueprint,
    private readonly folder: string,
    private readonly options: IsolationOptions = {},
  ) {
    const { access, mountedAgent, image } = blueprint;
    this.workdir =
      blueprint.workdir ?? (image?.workdir && image.workdir !== "/" ? image.workdir : INSIDE.work);
    const mounts = [access.agent, access.scripts, mountedAgent, options].flatMap((it) => it?.mounts ?? []);
    this.#first = new FirstProcess({ ...blueprint, ...options, folder, mounts });
    this.#views = new StageViews(blueprint, this.workdir);
    this.relay = this.#first.relay;
  }

  /** It wrote more than it may, and what was running then was stopped. */
  get isOverfull(): boolean {
    return this.#wasOverfull || this.loss?.limit === "disk";
  }

  get loss(): Loss | undefined {
    return this.#first.loss;
  }

  get droppedMs(): number {
    return this.#first.droppedMs;
  }

  /** Once this resolves, a loss that came before it is known. */
  async hearFrom(): Promise<void> {
    if (!this.blueprint.engine.sharesFiles) await this.#first.bytes("free").catch(() => {});
  }

  cancelStart(): void {
    this.#first.cancelStart();
  }

  get request(): EngineRequest {
    return this.#first.request;
  }

  /** Whether it resolves or not, the sandbox must be stopped. */
  async start(...place: Parameters<FirstProcess["start"]>): Promise<void> {
    const { engine, diskBytes, access } = this.blueprint;
    await this.#views.findPrivateFiles();
    await this.#first.start(...place);
    const first = this.#first;
    const copiedBytes = await copyIn(first.stream, first.copied, access);
    const measureFiles = async (): Promise<number> =>
      engine.measure?.(this.folder) ?? (await first.bytes("written")) - copiedBytes;
    this.#endWatch = watchDisk({
      bytesMax: diskBytes,
      // In this order, a file that is deleted meanwhile is not counted twice.
      measure: async () => (await first.bytes("unlinked")) + (await measureFiles()),
      freeBytes: engine.measure ? undefined : () => first.bytes("free"),
      onExcess: () => {
        this.#wasOverfull = true;
        // A failure shows in the outcome.
        this.#trees.kill("capped").catch(() => {});
      },
    });
  }

  mountForAll(mount: Mount): Promise<void> {
    return this.#first.mountForAll(mount);
  }

  /** Whether its own folders hold that path. */
  async hasOwn(path: string): Promise<boolean> {
    return !(await isEmpty(archiveFrom(this.#first.stream, "get", path)));
  }

  /** Returns a folder's `source` for a mount. No stage sees the folder anywhere else. */
  async newFolder(files = folderOf(), name: string = randomUUID()): Promise<string> {
    await putFolder(this.#first.stream, name, files);
    return `${INSIDE.own}/${name}`;
  }

  async enter(request: StageRequest, options: StageOptions = {}): Promise<Stage> {
    const { role, task, inherited, added, readable = {} } = request;
    const { access, network, engine } = this.blueprint;
    this.relay.stage = request.name ?? role;
    const files = new Map([["task.json", fileOf(`${task.oneLine().text}\n`)]]);
    const own = Object.entries(readable).map(([name, content]) => {
      const file = name.replace(/^REINS_|_FILE$/g, "").toLowerCase();
      files.set(file, content);
      return [name, `${INSIDE.stage}/${file}`];
    });
    const changes = changesThrough(this.#first.stream, this.#views.watched(options.mounts ?? []), (changed) =>
      this.put("/", changed, { mounts: options.mounts }),
    );
    const [source] = await Promise.all([this.newFolder(folderOf(files)), request.mark && changes.mark()]);
    const mounts = [{ source, target: INSIDE.stage }, ...(options.mounts ?? [])];
    const { env, ...launcher } = this.launcherFor(role, inherited, { ...options, mounts });
    const { gatewayUrl } = this.options;
    const hasRelay = !network.isShared || !engine.sharesFiles;
    const given = Object.entries(added).map(([name, value]) => {
      const isRelayed = hasRelay && gatewayUrl !== undefined && isWithin(value, gatewayUrl);
      return [name, isRelayed ? this.relay.admit(value) : value];
    });
    const shown = (role === "agent" ? access.agent : access.scripts).mounts;
    const rewardFile = `${INSIDE.stage}/reward`;
    return {
      ...launcher,
      env: {
        ...env,
        ...Object.fromEntries([...given, ...own]),
        REINS_WORKDIR: this.workdir,
        REINS_TASK_FILE: `${INSIDE.stage}/task.json`,
        REINS_REWARD_FILE: rewardFile,
      },
      taskFile: `${source}/task.json`,
      workdir: this.workdir,
      changes,
      home: INSIDE.home,
      startIn(wanted = process.cwd()) {
        const real = pathInside(realPath(wanted) ?? wanted);
        return options.cwd ?? (shown.some(({ target }) => isWithin(real, target)) ? real : undefined);
      },
      readReward: () => this.#readReward(options.rewardFiles ?? [rewardFile], mounts),
    };
  }

  launcherFor(role: Role, host: NodeJS.ProcessEnv, options: StageOptions = {}): SandboxedLauncher {
    const { mountedAgent, image, passedNames } = this.blueprint;
    const view = this.#views.of(role, options);
    const launcher =
      role === "agent" && !options.isInImage && mountedAgent && image
        ? mountedAgent.launcher(
            { launcher: (own) => this.#first.launcher(own), newFolder: (files) => this.newFolder(files) },
            image,
            view,
          )
        : this.#first.launcher(view);
    return {
      ...this.#trees.track(launcher),
      files: filesThrough(launcher),
      env: {
        ...baseEnvironment(host, passedNames, image),
        // Programs run what they find in a home, so the check's is not the agent's. An image's users have their own.
        ...(!image && { HOME: role === "check" ? INSIDE.stage : INSIDE.home }),
        ...options.env,
      },
    };
  }

  put(path: string, files: Archive, options: Mounts & PutOptions = {}): Promise<void> {
    return putThrough(this.#asRoot(options), path, files, options);
  }

  get(path: string, options: Mounts & Parameters<Sandbox["get"]>[1] = {}): Archive {
    const { mounts = [], exclude = [], bytesMax } = options;
    const { diskBytes } = this.blueprint;
    // A stage is needed only to find the path, and costs more than most copies do.
    const own = exclude.length === 0 && ownPathOf(path, mounts);
    if (own) return bounded(archiveFrom(this.#first.stream, "get", own), bytesMax ?? diskBytes);
    return bounded(getThrough(this.#asRoot(options), path, exclude), bytesMax ?? diskBytes + IMAGE_BYTES_MAX);
  }

  get facts(): SandboxFacts {
    const { engine, image, network } = this.blueprint;
    return {
      engine: engine.name,
      image: image?.name ?? null,
      network: network.text,
      ...this.relay.hosts.facts,
    };
  }

  async stop(): Promise<void> {
    this.#endWatch?.();
    await this.#first.stop();
  }

  async #readReward(paths: readonly string[], mounts: readonly Mount[]): Promise<RewardFile> {
    for (const path of paths) {
      // Where it can, Reins reads the file itself, so that nothing that a check left running can prevent that.
      const own = this.blueprint.engine.sharesFiles && ownPathOf(path, mounts);
      const found = own
        ? readReward(posix.join(this.folder, own), "refuse")
        : await receiveReward(this.get(path, { mounts, bytesMax: Infinity }));
      if (found) return found;
    }
    return null;
  }

  /** It sees what the agent does, and may read and write all of that. */
  #asRoot({ mounts }: Mounts): Launcher {
    return this.launcherFor(
      "agent",
      {},
      { mounts, cwd: "/", user: this.blueprint.image && "0", isInImage: true },
    );
  }
}

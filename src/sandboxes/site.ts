import { randomUUID } from "node:crypto";
import { chmodSync, lstatSync, mkdirSync, renameSync } from "node:fs";
import { dirname, join } from "node:path";
import type { SandboxFacts } from "../recipe/sandbox-settings.js";
import type { Stoppable } from "../scope/stoppable.js";
import type { FileAccess } from "../sessions/file-access.js";
import type { Tree } from "../tree/tree.js";
import type { Blueprint } from "./blueprint.js";
import { watchDisk } from "./disk-watch.js";
import { baseEnvironment } from "./environment.js";
import { filesThrough } from "./files.js";
import { INSIDE, isWithin, type Mount } from "./layout.js";
import { type Launcher, Sandbox } from "./sandbox.js";
import type { View } from "./steps.js";
import { realPath } from "./system-folders.js";
import { runTool } from "./tool.js";

const COPY_MS_MAX = 10 * 60_000;
/** Where a check's own task, descriptors and processes are. */
const OWN_SECRETS = [INSIDE.stage, dirname(INSIDE.own), "/proc", "/dev/fd"];

/** A check and a teardown come after the agent, and trust nothing that it left. */
export type Role = "agent" | "setup" | "check";

/** Where one stage runs. */
export interface SandboxedStage extends Launcher {
  files: FileAccess;
  /** What it inherits. */
  env: Record<string, string>;
}

export interface SeatOptions extends Partial<Pick<View, "cwd" | "user" | "mounts" | "seesOtherStages">> {
  env?: Readonly<Record<string, string>>;
  /** False for what is the image's own to run, though the agent has the same name. */
  isGuest?: boolean;
  /** HOME is its user's in the image. */
  keepsImagesHome?: boolean;
  /** Further places that the agent could not see. */
  secrets?: readonly string[];
  /** Further places where the agent may have left links. */
  distrusted?: readonly string[];
}

/** A sandbox as a blueprint has it: with a work folder and a home, and a view for each role. */
export class Site implements Stoppable {
  /** The folders that are the work folder and the home, on the host. */
  readonly work: string;
  readonly home: string;
  /** The work folder, inside. An image that has one of its own keeps its work there. */
  readonly workdir: string;
  /** It wrote more than it may, and what was running then was stopped. */
  isOverfull = false;
  readonly sandbox: Sandbox;
  readonly #trees = new Set<Tree>();
  #endWatch: (() => void) | undefined;
  /** With the private files that its folders held when the sandbox started. */
  #hiddenFromAgent: string[] = [];

  constructor(
    readonly blueprint: Blueprint,
    readonly folder: string,
    more: { mounts?: readonly Mount[]; inheritsStdio?: boolean } = {},
  ) {
    const { access, guest, image } = blueprint;
    this.work = join(folder, "work");
    this.home = join(folder, "home");
    this.workdir =
      blueprint.workdir ?? (image?.workdir && image.workdir !== "/" ? image.workdir : INSIDE.work);
    const mounts = [
      ...access.agent.mounts,
      ...access.scripts.mounts,
      ...(guest?.mounts ?? []),
      ...(more.mounts ?? []),
    ];
    this.sandbox = new Sandbox({ ...blueprint, ...more, folder, mounts });
  }

  /** Whether it resolves or not, the site must be stopped. */
  async start(): Promise<void> {
    const { engine, diskBytes, access } = this.blueprint;
    this.#hiddenFromAgent = [...access.agent.hidden, ...(await access.privateFiles.find())];
    this.makeFolder(this.work);
    this.makeFolder(this.home);
    await this.sandbox.start();
    this.#endWatch = watchDisk({
      bytesMax: diskBytes,
      // In this order, a file that is deleted meanwhile is not counted twice.
      measure: async () => (await this.sandbox.unlinkedBytes()) + (await engine.measure(this.folder)),
      onExcess: () => {
        this.isOverfull = true;
        // A failure shows in the outcome.
        for (const tree of this.#trees) tree.stop({ force: true, cause: "capped" }).catch(() => {});
      },
    });
  }

  /** One that any user of an image can write to. The folder above it keeps the host's other users out. */
  makeFolder(path: string): string {
    mkdirSync(path, { recursive: true });
    if (this.blueprint.image) chmodSync(path, 0o777);
    return path;
  }

  /** In its folder on the host, where no stage sees it. */
  freshPath(): string {
    return join(this.folder, randomUUID());
  }

  /** To a path in its folder that does not exist yet. If there is no such source, that is still so afterwards. */
  async copyOut(
    source: string,
    to: string,
    exclude: readonly string[] = [],
    mounts: readonly Mount[] = [],
  ): Promise<void> {
    const passage = this.makeFolder(this.freshPath());
    await this.#runOwn(["copy", source, `${INSIDE.stage}/it`, ...exclude], passage, mounts);
    if (lstatSync(join(passage, "it"), { throwIfNoEntry: false })) renameSync(join(passage, "it"), to);
  }

  /** It takes the source away. A folder is laid over what is there, unless it `replaces` that. */
  async copyIn(
    from: string,
    target: string,
    options: { replaces?: boolean; mounts?: readonly Mount[] } = {},
  ): Promise<void> {
    const passage = this.makeFolder(this.freshPath());
    renameSync(from, join(passage, "it"));
    if (options.replaces) await this.#runOwn(["empty", target], passage, options.mounts).catch(() => {});
    await this.#runOwn(["copy", `${INSIDE.stage}/it`, target], passage, options.mounts);
  }

  seat(role: Role, host: NodeJS.ProcessEnv, options: SeatOptions = {}): SandboxedStage {
    const { access, guest, image, passedNames, network } = this.blueprint;
    const { mounts, hidden } =
      role === "agent" ? { ...access.agent, hidden: this.#hiddenFromAgent } : access.scripts;
    const own = [
      { source: this.work, target: INSIDE.work },
      { source: this.home, target: INSIDE.home },
    ];
    const folders = [this.workdir, INSIDE.home, "/tmp", "/dev/shm", ...(options.distrusted ?? [])];
    const view: View = {
      mounts: [...mounts, ...own, ...(options.mounts ?? [])],
      hidden,
      cwd: options.cwd ?? access.cwd,
      user: options.user,
      seesOtherStages: options.seesOtherStages,
      distrusts: role === "check" ? { folders, ...this.#secrets(options.secrets) } : undefined,
    };
    const launcher =
      role === "agent" && options.isGuest !== false && guest && image
        ? guest.launcher(this.sandbox, image, view)
        : this.sandbox.launcher(view);
    return {
      spawn: (...args) => launcher.spawn(...args).then(this.#track),
      spawnShell: (...args) => launcher.spawnShell(...args).then(this.#track),
      files: filesThrough(launcher),
      env: {
        ...baseEnvironment(host, passedNames, image),
        // Programs run what they find in a home, so the check's is not the agent's.
        ...(!options.keepsImagesHome && { HOME: role === "check" ? INSIDE.stage : INSIDE.home }),
        ...options.env,
        ...(!network.isShared && this.sandbox.relay.variables()),
      },
    };
  }

  get facts(): SandboxFacts {
    const { engine, image, network } = this.blueprint;
    const refused_hosts = [...this.sandbox.relay.refusedHosts];
    return { engine: engine.name, image: image?.name ?? null, network: network.text, refused_hosts };
  }

  async stop(): Promise<void> {
    this.#endWatch?.();
    await this.sandbox.stop();
  }

  /** Where the scripts see what the agent does not, and the agent's own mounts, which may lie in those places. */
  #secrets(more: readonly string[] = []): { secrets: string[]; shown: string[] } {
    const { agent, scripts } = this.blueprint.access;
    const shown = agent.mounts.map(({ target }) => target);
    const hidden = this.#hiddenFromAgent
      .filter((path) => !scripts.hidden.includes(path))
      .flatMap((path) => realPath(path) ?? []);
    const placesOf = (path: string): string[] =>
      scripts.mounts.flatMap(({ source, target }) =>
        isWithin(path, source) ? [target + path.slice(source.length)] : [],
      );
    const theirsAlone = scripts.mounts.map(({ target }) => target).filter((path) => !shown.includes(path));
    return {
      secrets: [
        ...new Set([...OWN_SECRETS, ...more, ...hidden, ...hidden.flatMap(placesOf), ...theirsAlone]),
      ],
      shown,
    };
  }

  async #runOwn(args: string[], passage: string, more: readonly Mount[] = []): Promise<void> {
    const mounts = [...more, { source: passage, target: INSIDE.stage }];
    const { spawn } = this.seat("agent", {}, { mounts, cwd: "/", user: this.blueprint.image && "0" });
    await runTool([INSIDE.program, ...args], { spawn, timeoutMs: COPY_MS_MAX });
  }

  readonly #track = (tree: Tree): Tree => {
    this.#trees.add(tree);
    void tree.done.then(() => this.#trees.delete(tree));
    return tree;
  };
}

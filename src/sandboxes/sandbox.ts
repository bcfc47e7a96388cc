import { once } from "node:events";
import { chmodSync, closeSync, openSync, rmSync, unlinkSync } from "node:fs";
import { connect, createServer, type Socket } from "node:net";
import { join } from "node:path";
import { within } from "../scope/deadline.js";
import { deferred } from "../scope/deferred.js";
import type { Stoppable } from "../scope/stoppable.js";
import type { Link } from "../tree/link.js";
import { type SpawnOptions, spawn } from "../tree/spawn.js";
import { checkedStdio, openKeeperPipe, type Stdio } from "../tree/stdio.js";
import type { Engine, EngineRequest, RunningSandbox } from "./engine.js";
import { INSIDE, type Mount, sandboxProgram } from "./layout.js";
import type { Network } from "./network.js";
import { type Share, shareOfProcessors } from "./processors.js";
import { RELAY_PORT, Relay } from "./relay.js";
import { groundSteps, keeperPathOf, type SharedBySteps, sourcesOf, stageSteps, type View } from "./steps.js";

const START_MS_MAX = 120_000;
const MEASURE_MS_MAX = 10_000;

export interface SandboxOptions extends Omit<SharedBySteps, "sharesNetwork" | "processors"> {
  engine: Engine;
  network: Network;
  limits?: EngineRequest["limits"];
  inheritsStdio?: boolean;
}

/** Starts trees somewhere: on the host, or in a stage of a sandbox. */
export interface Launcher {
  spawn: typeof spawn;
  spawnShell(script: string, options?: SpawnOptions): ReturnType<typeof spawn>;
}

/**
 * One private file system and network. Its first process is Reins's own, and forks a keeper for each tree. That
 * keeper gives the tree a process space and a view of its own, and stays outside both.
 */
export class Sandbox implements Stoppable {
  readonly relay: Relay;
  readonly folder: string;
  readonly #ground: SharedBySteps;
  readonly #sources: Mount[];
  readonly #sockets = new Set<Socket>();
  readonly #server = createServer({ allowHalfOpen: true }, (socket) => this.#accept(socket));
  readonly #greeted = deferred<undefined>();
  /** A socket's path may be only 107 bytes long, so the folder is named through this descriptor. */
  #folderFd: number | undefined;
  #lifeline: Socket | undefined;
  #share: Share | undefined;
  #enclosed: Promise<RunningSandbox> | undefined;

  constructor(private readonly options: SandboxOptions) {
    const { network, limits, engine } = options;
    if (engine.name === "bubblewrap" && limits?.cpus) this.#share = shareOfProcessors(limits.cpus);
    this.#ground = { ...options, sharesNetwork: network.isShared, processors: this.#share?.processors };
    this.#sources = sourcesOf(this.#ground);
    this.relay = new Relay(network);
    this.folder = options.folder;
  }

  /** Whether it resolves or not, the sandbox must be stopped. */
  async start(): Promise<void> {
    const { engine, folder, image, temporaryBytes = 0, inheritsStdio = false } = this.options;
    const limits = { ...this.options.limits };
    // /tmp is in memory, and has a limit of its own.
    limits.memoryBytesMax &&= limits.memoryBytesMax + temporaryBytes;
    const { sharesNetwork } = this.#ground;
    this.#folderFd = openSync(folder, "r");
    for (const name of ["owner.sock", "keepers.sock"]) rmSync(join(folder, name), { force: true });
    this.#server.listen(this.#socketPath("owner"));
    const own = [
      { source: sandboxProgram(), target: INSIDE.program },
      { source: folder, target: INSIDE.own, isWritable: true },
    ];
    const steps = groundSteps(this.#ground, this.#sources).flat();
    const command = [INSIDE.program, "inside", String(sharesNetwork ? 0 : RELAY_PORT), ...steps];
    const mounts = [...own, ...this.#sources];
    this.#enclosed = once(this.#server, "listening").then(() => {
      chmodSync(join(folder, "owner.sock"), 0o666);
      return engine.start({ folder, image, mounts, sharesNetwork, limits, inheritsStdio, command });
    });
    const ended = (await this.#enclosed).ended;
    const lastWords = await within(
      START_MS_MAX,
      "The sandbox's start",
      Promise.race([this.#greeted.promise, ended]),
    );
    if (lastWords !== undefined) throw new Error(lastWords || `${engine.name} could not start a sandbox`);
  }

  /** Each tree gets the view afresh. A file given as a stream must be in the sandbox's folder. */
  launcher(view: View): Launcher {
    const { image } = this.#ground;
    const start: typeof spawn = async (command, args, options = {}) => {
      const steps = stageSteps(view, this.#ground, this.#sources).flat();
      const traits = [image && "image", view.seesOtherStages && "sees-stages"].filter(Boolean).join();
      const confinement = [view.user ?? (image ? image.user || "0" : ""), traits, ...steps];
      const stdio = checkedStdio(options.stdio).map((kind) =>
        typeof kind === "string" ? kind : { ...kind, file: keeperPathOf(kind.file, this.#ground, []) },
      );
      return spawn(command, args, {
        ...options,
        cwd: options.cwd ?? view.cwd,
        env: options.env ?? {},
        stdio: stdio as [Stdio, Stdio, Stdio],
        inside: { link: () => this.#link(), confinement },
      });
    };
    return {
      spawn: start,
      spawnShell: (script, options) => start(script, [], { ...options, isScript: true }),
    };
  }

  /** The bytes of the files that are deleted and still open. Only its first process can see them all. */
  async unlinkedBytes(): Promise<number> {
    const lifeline = this.#lifeline;
    if (!lifeline?.writable) return 0;
    const answered = deferred<Buffer | undefined>();
    const onClose = (): void => answered.resolve(undefined);
    lifeline.once("data", answered.resolve).once("close", onClose).write("?");
    const line = await within(MEASURE_MS_MAX, "The sandbox's measurement", answered.promise).catch(() => {});
    lifeline.off("data", answered.resolve).off("close", onClose);
    return Number.parseInt(String(line), 10) || 0;
  }

  /** Kills whatever is still in it. Its folder stays. */
  async stop(): Promise<void> {
    if (this.#server.listening) this.#server.close();
    for (const socket of this.#sockets) socket.destroy();
    if (this.#folderFd !== undefined) closeSync(this.#folderFd);
    this.#folderFd = undefined;
    this.#share?.release();
    this.#share = undefined;
    await (await this.#enclosed?.catch(() => {}))?.stop();
  }

  #socketPath(name: string): string {
    if (this.#folderFd === undefined) throw new Error("the sandbox is closed");
    return `/proc/self/fd/${this.#folderFd}/${name}.sock`;
  }

  /** The first connection is the first process's own, and the sandbox lasts as long as it does. */
  #accept(socket: Socket): void {
    this.#sockets.add(socket);
    socket.on("error", () => {}).on("close", () => this.#sockets.delete(socket));
    if (this.#lifeline) return void this.relay.serve(socket);
    this.#lifeline = socket;
    this.#greeted.resolve(undefined);
  }

  async #link(): Promise<Link> {
    const control = connect(this.#socketPath("keepers"));
    await once(control, "connect");
    return {
      control,
      keeper: { path: sandboxProgram(), ownership: "subreaper" },
      isReusable: false,
      pipes: [],
      abandon: () => void control.end(),
      kill() {},
      openPipe: (stream, keeperPid, inode) => {
        const path = join(this.folder, `pipe-${keeperPid}-${stream}`);
        const fd = openKeeperPipe(stream, path, inode);
        unlinkSync(path);
        return fd;
      },
    };
  }
}

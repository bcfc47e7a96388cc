import { text } from "node:stream/consumers";
import { within } from "../scope/deadline.js";
import type { Stoppable } from "../scope/stoppable.js";
import type { Link } from "../tree/link.js";
import { type SpawnOptions, spawn } from "../tree/spawn.js";
import { checkedStdio, type Stdio } from "../tree/stdio.js";
import type { Tree } from "../tree/tree.js";
import { type Share, shareOfProcessors } from "./bubblewrap/processors.js";
import type { Engine, EngineRequest, RunningSandbox } from "./engine.js";
import { INSIDE, type Mount, sandboxProgram } from "./layout.js";
import type { Network } from "./network.js";
import { RELAY_PORT, Relay } from "./relay.js";
import { groundSteps, keeperPathOf, type SharedBySteps, sourcesOf, stageSteps, type View } from "./steps.js";
import { SandboxStream } from "./stream/channels.js";
import { PATIENCE_MS } from "./stream/frames.js";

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
  #stream: SandboxStream | undefined;
  #hasLentStdio = false;
  #isStopped = false;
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
    const own = [
      { source: sandboxProgram(), target: INSIDE.program },
      { source: folder, target: INSIDE.own, isWritable: true },
    ];
    const steps = groundSteps(this.#ground, this.#sources).flat();
    const figures = [sharesNetwork ? 0 : RELAY_PORT, engine.canAttach ? PATIENCE_MS : 0];
    const command = [INSIDE.program, "inside", ...figures.map(String), ...steps];
    const mounts = [...own, ...this.#sources];
    this.#enclosed = engine.start({ folder, image, mounts, sharesNetwork, limits, inheritsStdio, command });
    const { connection, attach, ended, hasLentStdio = false } = await this.#enclosed;
    const reconnection = attach && { attach, patienceMs: PATIENCE_MS };
    this.#stream = new SandboxStream(connection, (client) => this.relay.serve(client), reconnection);
    this.#hasLentStdio = hasLentStdio;
    if (this.#isStopped) this.#stream.close();
    const failure = this.#stream.greeted.then((problem) => (problem === "" ? ended : problem));
    const lastWords = await within(START_MS_MAX, "The sandbox's start", failure);
    if (lastWords !== undefined) throw new Error(lastWords || `${engine.name} could not start a sandbox`);
  }

  /** Each tree gets the view afresh. A file given as a stream must be in the sandbox's folder. */
  launcher(view: View): Launcher {
    const { image } = this.#ground;
    const start: typeof spawn = async (command, args, options = {}) => {
      const steps = stageSteps(view, this.#ground, this.#sources).flat();
      const traits = [image && "image", view.seesOtherStages && "sees-stages"].filter(Boolean).join();
      const confinement = [view.user ?? (image ? image.user || "0" : ""), traits, ...steps];
      const wanted = checkedStdio(options.stdio);
      const isCarried = (kind?: Stdio): boolean => kind === "inherit" && !this.#hasLentStdio;
      const stdio = wanted.map((kind) => {
        if (typeof kind === "string") return isCarried(kind) ? "pipe" : kind;
        return { ...kind, file: keeperPathOf(kind.file, this.#ground, []) };
      });
      const tree = await spawn(command, args, {
        ...options,
        cwd: options.cwd ?? view.cwd,
        env: options.env ?? {},
        stdio: stdio as [Stdio, Stdio, Stdio],
        inside: { link: () => this.#link(stdio), confinement },
      });
      carryStdio(tree, wanted.map(isCarried));
      return tree;
    };
    return {
      spawn: start,
      spawnShell: (script, options) => start(script, [], { ...options, isScript: true }),
    };
  }

  /** The bytes of the files that are deleted and still open. Only its first process can see them all. */
  async unlinkedBytes(): Promise<number> {
    const answer = this.#stream?.open("unlinked").end();
    const line =
      answer && (await within(MEASURE_MS_MAX, "The sandbox's measurement", text(answer)).catch(() => {}));
    answer?.destroy();
    return Number.parseInt(String(line), 10) || 0;
  }

  /** Kills whatever is still in it. Its folder stays. */
  async stop(): Promise<void> {
    this.#isStopped = true;
    this.#stream?.close();
    this.#share?.release();
    this.#share = undefined;
    await (await this.#enclosed?.catch(() => {}))?.stop();
  }

  async #link(stdio: readonly Stdio[]): Promise<Link> {
    if (!this.#stream) throw new Error("the sandbox was never started");
    const { control, pipes } = this.#stream.openKeeper(stdio.map((kind) => kind === "pipe"));
    const keeper = { path: INSIDE.program, ownership: "subreaper" } as const;
    return { control, pipes, keeper, isReusable: false, abandon: () => void control.end(), kill() {} };
  }
}

/** Joins a tree's pipes to this process's own streams. */
function carryStdio({ stdin, stdout, stderr, done }: Tree, isCarried: readonly boolean[]): void {
  if (isCarried[0] && stdin) {
    process.stdin.pipe(stdin);
    void done.then(() => process.stdin.unpipe(stdin).destroy());
  }
  for (const [stream, output, own] of [
    [1, stdout, process.stdout],
    [2, stderr, process.stderr],
  ] as const)
    if (isCarried[stream])
      output?.pipe(
        own.on("error", () => output.destroy()),
        { end: false },
      );
}

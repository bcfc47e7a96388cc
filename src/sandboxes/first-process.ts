import { within } from "../scope/deadline.js";
import type { Stoppable } from "../scope/stoppable.js";
import type { Link } from "../tree/link.js";
import { spawn } from "../tree/spawn.js";
import { checkedStdio, type Stdio } from "../tree/stdio.js";
import type { Tree } from "../tree/tree.js";
import type { Engine, EngineRequest, RunningSandbox } from "./engine.js";
import { INSIDE, type Mount, sandboxProgram } from "./layout.js";
import { GATEWAY_PORT } from "./network/gateway-routes.js";
import { nameFileSteps } from "./network/name-files.js";
import { Relay, type RelayOptions } from "./network/relay.js";
import { type Share, shareOfProcessors } from "./processors.js";
import type { Launcher } from "./sandbox.js";
import {
  keeperPathOf,
  type SandboxSetup,
  sandboxSteps,
  sourcesOf,
  stageSteps,
  tmpfs,
  type View,
} from "./steps.js";
import { SandboxStream } from "./stream/channels.js";
import { PATIENCE_MS } from "./stream/frames.js";
import { lastWordsOf } from "./tool.js";

const START_MS_MAX = 120_000;
const ANSWER_MS_MAX = 10_000;
/** What an engine that shares files mounts itself. The first can then be sealed, and the second stays writable. */
const OWN_MOUNTS = [
  ["folder", INSIDE.own, ""],
  ...[INSIDE.root, INSIDE.own].map((path) => ["bind", path, path]),
];

export interface FirstProcessOptions
  extends Omit<SandboxSetup, "sharesNetwork" | "processors">,
    RelayOptions {
  engine: Engine;
  folder: string;
  limits?: EngineRequest["limits"];
  inheritsStdio?: boolean;
  /** Further file systems in memory, with the size of each. */
  memoryFolders?: Readonly<Record<string, number>>;
}

/**
 * Reins's own process in one private file system and network. It forks a keeper for each tree. That keeper gives the
 * tree a process space and a view of its own, and stays outside both.
 */
export class FirstProcess implements Stoppable {
  readonly relay: Relay;
  readonly #setup: SandboxSetup;
  readonly #sources: Mount[];
  #stream: SandboxStream | undefined;
  #hasLentStdio = false;
  #isStopped = false;
  #share: Share | undefined;
  #running: Promise<RunningSandbox> | undefined;

  constructor(private readonly options: FirstProcessOptions) {
    const { network, limits, engine } = options;
    if (!engine.limitsCpus && limits?.cpus) this.#share = shareOfProcessors(limits.cpus);
    this.#setup = { ...options, sharesNetwork: network.isShared, processors: this.#share?.processors };
    this.#sources = sourcesOf(this.#setup);
    this.relay = new Relay(options);
  }

  get stream(): SandboxStream {
    if (!this.#stream) throw new Error("the sandbox was never started");
    return this.#stream;
  }

  /** Whether it resolves or not, the sandbox must be stopped. */
  async start(): Promise<void> {
    const { engine, folder, image, network, temporaryBytes = 0, inheritsStdio = false } = this.options;
    const { membership, memoryFolders = {} } = this.options;
    const limits = { ...this.options.limits };
    // /tmp is in memory, and has a limit of its own.
    limits.memoryBytesMax &&= limits.memoryBytesMax + temporaryBytes;
    const { sharesNetwork } = this.#setup;
    const own = [
      { source: sandboxProgram(), target: INSIDE.program },
      { source: folder, target: INSIDE.own, isWritable: true },
    ];
    const [unreachable] = engine.sharesFiles ? [] : this.#sources;
    if (unreachable) throw new Error(`${engine.name} cannot mount ${unreachable.source} from this machine`);
    const steps = [
      ...(engine.sharesFiles ? [] : OWN_MOUNTS),
      ...(membership && !sharesNetwork ? [["name", membership.hostname, ""]] : []),
      ...sandboxSteps(this.#setup, this.#sources),
      ...(sharesNetwork ? [] : nameFileSteps(image !== undefined, this.relay)),
      ...Object.entries(memoryFolders).map(([path, bytes]) => tmpfs(path, bytes)),
    ].flat();
    const ports = new Set([GATEWAY_PORT, ...network.loopbackPorts]);
    const figures = [
      sharesNetwork ? "" : [this.relay.address, ...ports].join(),
      engine.canAttach ? PATIENCE_MS : 0,
    ];
    const command = [INSIDE.program, "inside", ...figures.map(String), ...steps];
    const mounts = engine.sharesFiles ? [...own, ...this.#sources] : [];
    this.#running = engine.start({ folder, image, mounts, sharesNetwork, limits, inheritsStdio, command });
    const { connection, attach, ended, hasLentStdio = false } = await this.#running;
    const reconnection = attach && { attach, patienceMs: PATIENCE_MS };
    this.#stream = new SandboxStream(connection, this.relay, reconnection);
    this.relay.stream = this.#stream;
    this.#hasLentStdio = hasLentStdio;
    if (this.#isStopped) this.#stream.close();
    const failure = this.#stream.greeted.then((problem) => (problem === "" ? ended : problem));
    const lastWords = await within(START_MS_MAX, "The sandbox's start", failure);
    if (lastWords !== undefined) throw new Error(lastWords || `${engine.name} could not start a sandbox`);
  }

  /** Each tree gets the view afresh. A file given as a stream must be in one of the sandbox's own folders. */
  launcher(view: View): Launcher {
    const { image } = this.#setup;
    const start: typeof spawn = async (command, args, options = {}) => {
      const steps = stageSteps(view, this.#setup, this.#sources).flat();
      const traits = [image && "image", view.seesOtherStages && "sees-stages"].filter(Boolean).join();
      const confinement = [view.user ?? (image ? image.user || "0" : ""), traits, ...steps];
      const wanted = checkedStdio(options.stdio);
      const isCarried = (kind?: Stdio): boolean => kind === "inherit" && !this.#hasLentStdio;
      const stdio = wanted.map((kind) => (isCarried(kind) ? "pipe" : kind));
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
    return Number.parseInt(await this.#ask("unlinked"), 10) || 0;
  }

  /** `source` must be among the sandbox's mounts. A stage that renames a folder above `target` takes the mount along. */
  async mountForAll(source: string, target: string): Promise<void> {
    const answer = await this.#ask("mount", `${keeperPathOf(source, this.#sources)} ${target}`);
    if (answer !== "done") throw new Error(answer || `${target} could not be mounted`);
  }

  /** Returns the end of a service's answer. */
  async #ask(service: string, operand?: string): Promise<string> {
    const answer = this.stream.open(service, operand);
    const line = lastWordsOf(answer);
    const ended = new Promise((resolve) => answer.once("end", resolve).once("close", resolve));
    await within(ANSWER_MS_MAX, "The sandbox's answer", ended).catch(() => {});
    answer.destroy();
    return line();
  }

  /** Kills whatever is still in it. Its folder stays. */
  async stop(): Promise<void> {
    this.#isStopped = true;
    this.#stream?.close();
    this.relay.close();
    this.#share?.release();
    this.#share = undefined;
    await (await this.#running?.catch(() => {}))?.stop();
  }

  async #link(stdio: readonly Stdio[]): Promise<Link> {
    const { control, pipes } = this.stream.openKeeper(stdio.map((kind) => kind === "pipe"));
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

import { within } from "../scope/deadline.js";
import type { Stoppable } from "../scope/stoppable.js";
import type { Link } from "../tree/link.js";
import { spawn } from "../tree/spawn.js";
import { checkedStdio, type Stdio } from "../tree/stdio.js";
import type { Tree } from "../tree/tree.js";
import type { Engine, EngineRequest, Loss, RunningSandbox } from "./engine.js";
import { INSIDE, isWithin, type Mount, pathInside, sandboxProgram } from "./layout.js";
import { GATEWAY_PORT } from "./network/gateway-routes.js";
import { nameFileSteps } from "./network/name-files.js";
import { Relay, type RelayOptions } from "./network/relay.js";
import { type Share, shareOfProcessors } from "./processors.js";
import type { Launcher } from "./sandbox.js";
import { type SandboxSetup, sandboxSteps, sourcesOf, stageSteps, tmpfs, type View } from "./steps.js";
import { SandboxStream } from "./stream/channels.js";
import { PATIENCE_MS } from "./stream/frames.js";
import { lastWordsOf } from "./tool.js";

const START_MS_MAX = 120_000;
const ANSWER_MS_MAX = 10_000;
const WALK_MS_MAX = 10 * 60_000;
const LOST: Loss = { message: "the connection to its sandbox was lost" };

export interface FirstProcessOptions
  extends Omit<SandboxSetup, "sharesNetwork" | "processors" | "isRemote">,
    RelayOptions {
  engine: Engine;
  folder: string;
  limits?: EngineRequest["limits"];
  inheritsStdio?: boolean;
  sharedFolder?: string;
  onWait?: EngineRequest["onWait"];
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
  #started: RunningSandbox | undefined;
  #hasGreeted = false;
  #isStopped = false;
  #lossAtStop: Loss | undefined;
  readonly #unwanted = new AbortController();
  #share: Share | undefined;
  #running: Promise<RunningSandbox> | undefined;

  constructor(private readonly options: FirstProcessOptions) {
    const { network, limits, engine } = options;
    if (!engine.limitsCpus && limits?.cpus) this.#share = shareOfProcessors(limits.cpus);
    const [sharesNetwork, isRemote] = [network.isShared, !engine.sharesFiles];
    this.#setup = { ...options, sharesNetwork, isRemote, processors: this.#share?.processors };
    this.#sources = sourcesOf(this.#setup);
    this.relay = new Relay(options);
  }

  get stream(): SandboxStream {
    if (!this.#stream) throw new Error("the sandbox was never started");
    return this.#stream;
  }

  /** Only where the sandbox can end without this machine having any part in that. */
  get loss(): Loss | undefined {
    if (this.#isStopped) return this.#lossAtStop;
    // One that never started has failed with words of its own.
    return this.#setup.isRemote && this.#hasGreeted && this.stream.isOver
      ? (this.#started?.loss?.() ?? LOST)
      : undefined;
  }

  get droppedMs(): number {
    return this.#stream?.droppedMs ?? 0;
  }

  /** Those of the host's paths that must be copied in, and where to. */
  get copied(): Mount[] {
    const { isRemote, lent } = this.#setup;
    return this.#sources.filter(({ source }) => isRemote && !lent?.sources.includes(source));
  }

  /** What the engine is asked to start. */
  get request(): EngineRequest {
    const { engine, folder, image, network, temporaryBytes = 0, inheritsStdio = false } = this.options;
    const { membership, memoryFolders = {}, lent, sharedFolder, onWait = () => {} } = this.options;
    const limits = { ...this.options.limits };
    // /tmp is in memory, and has a limit of its own.
    limits.memoryBytesMax &&= limits.memoryBytesMax + temporaryBytes;
    const { sharesNetwork, isRemote } = this.#setup;
    const own = [
      { source: sandboxProgram(), target: INSIDE.program },
      { source: folder, target: INSIDE.own, isWritable: true },
      ...(sharedFolder ? [{ source: sharedFolder, target: INSIDE.volumes, isWritable: true }] : []),
    ];
    const hostname = membership?.hostname ?? (isRemote && "localhost");
    const steps = [
      ...(hostname && !sharesNetwork ? [["name", hostname, ""]] : []),
      ...sandboxSteps(
        this.#setup,
        this.#sources,
        sharesNetwork ? [] : nameFileSteps(image !== undefined, this.relay),
      ),
      ...Object.entries(memoryFolders).map(([path, bytes]) => tmpfs(path, bytes)),
    ].flat();
    const ports = new Set([GATEWAY_PORT, ...network.loopbackPorts]);
    const figures = [
      // Another machine's network does not lead to the gateway.
      sharesNetwork && !isRemote ? "" : [sharesNetwork ? "" : this.relay.address, ...ports].join(),
      engine.canAttach ? PATIENCE_MS : 0,
    ];
    const command = [INSIDE.program, "inside", ...figures.map(String), ...steps];
    const mounts = engine.sharesFiles ? [...own, ...this.#sources] : [];
    const request = { folder, image, mounts, sharedFolder, sharesNetwork, limits, inheritsStdio, command };
    return { ...request, lender: lent?.image, onWait, signal: this.#unwanted.signal };
  }

  /** Whether it resolves or not, the sandbox must be stopped. `group` holds its own request, at `index`. */
  async start(group: readonly EngineRequest[] = [this.request], index = 0): Promise<void> {
    const [{ engine }, request] = [this.options, group[index] as EngineRequest];
    this.#running = engine.start(request, group);
    this.#started = await this.#running.finally(() => request.onWait(undefined));
    const { connection, attach, ended } = this.#started;
    const reconnection = attach && { attach, patienceMs: PATIENCE_MS };
    this.#stream = new SandboxStream(connection, this.relay, reconnection);
    this.relay.stream = this.#stream;
    if (this.#isStopped) this.#stream.close();
    const failure = this.#stream.greeted.then((problem) => (problem === "" ? ended : problem));
    const lastWords = await within(START_MS_MAX + this.#patienceMs, "The sandbox's start", failure);
    if (lastWords !== undefined) throw new Error(lastWords || `${engine.name} could not start a sandbox`);
    this.#hasGreeted = true;
  }

  /** Ends any wait for a node or a queue. */
  cancelStart(): void {
    this.#unwanted.abort(new Error("it is no longer wanted"));
  }

  /** Each tree gets the view afresh. A file given as a stream must be in one of the sandbox's own folders. */
  launcher(view: View): Launcher {
    const { image } = this.#setup;
    const start: typeof spawn = async (command, args, options = {}) => {
      const steps = stageSteps(view, this.#setup, this.#sources).flat();
      const traits = [image && "image", view.seesOtherStages && "sees-stages"].filter(Boolean).join();
      const confinement = [view.user ?? (image ? image.user || "0" : ""), traits, ...steps];
      const wanted = checkedStdio(options.stdio);
      const isCarried = (kind?: Stdio): boolean => kind === "inherit" && !this.#started?.hasLentStdio;
      const stdio = wanted.map((kind) => (isCarried(kind) ? "pipe" : kind));
      // A file of the caller's may be named by its whole path.
      const spelled = (word: string): string =>
        view.mounts.some(({ source }) => isWithin(word, source)) ? pathInside(word) : word;
      const tree = await spawn(spelled(command), args?.map(spelled), {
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

  /** Of the files that are deleted and still open, of those that were written, or of the room on its disk. */
  async bytes(which: "unlinked" | "written" | "free"): Promise<number> {
    return (
      Number.parseInt(await this.#ask(which, "", which === "written" ? WALK_MS_MAX : undefined), 10) || 0
    );
  }

  /** `source` is in the sandbox's own folders. A stage that renames a folder above `target` takes the mount along. */
  async mountForAll({ source, target, isWritable }: Mount): Promise<void> {
    const answer = await this.#ask("mount", `${isWritable ? "rw" : "ro"} ${source} ${target}`);
    if (answer !== "done") throw new Error(answer || `${target} could not be mounted`);
  }

  get #patienceMs(): number {
    return this.#setup.isRemote ? 2 * PATIENCE_MS : 0;
  }

  /** Returns the end of a service's answer. */
  async #ask(service: string, operand: string, answerMs = ANSWER_MS_MAX): Promise<string> {
    const answer = this.stream.open(service, operand);
    const line = lastWordsOf(answer);
    const ended = new Promise((resolve) => answer.once("end", resolve).once("close", resolve));
    await within(answerMs + this.#patienceMs, "The sandbox's answer", ended).catch(() => {});
    answer.destroy();
    return line();
  }

  /** Kills whatever is still in it. Its folder stays. */
  async stop(): Promise<void> {
    this.#lossAtStop = this.loss;
    this.#isStopped = true;
    if (!this.#started) this.cancelStart();
    this.#stream?.close();
    this.relay.close();
    this.#share?.release();
    this.#share = undefined;
    await (await this.#running?.catch(() => {}))?.stop();
  }

  async #link(stdio: readonly Stdio[]): Promise<Link> {
    const { control, pipes } = this.stream.openKeeper(stdio.map((kind) => kind === "pipe"));
    const keeper = { path: INSIDE.program, ownership: "subreaper" } as const;
    return {
      ...{ control, pipes, keeper, isReusable: false, isInSandbox: true, patienceMs: this.#patienceMs },
      limitPassed: () => this.loss?.limit && (this.loss.limit === "disk" ? "capped" : "memory"),
      abandon: () => void control.end(),
      kill() {},
    };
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

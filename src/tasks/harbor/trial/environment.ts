// One of a task's environments, alive in a sandbox.
import { chmodSync, copyFileSync, cpSync, existsSync, lstatSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { outcomeOfRoot } from "../../../agents/lingering.js";
import type { RoundContext } from "../../../rollout/plan.js";
import type { Image } from "../../../sandboxes/engine.js";
import type { Mount } from "../../../sandboxes/layout.js";
import { Network } from "../../../sandboxes/network.js";
import type { SandboxedStage, SeatOptions, Site } from "../../../sandboxes/site.js";
import { pause } from "../../../scope/deadline.js";
import { InfrastructureError } from "../../../scoring/infrastructure-error.js";
import { SpawnError } from "../../../tree/errors.js";
import type { SpawnOptions } from "../../../tree/spawn.js";
import type { Tree } from "../../../tree/tree.js";
import {
  expanded,
  type FileSet,
  type Healthcheck,
  type Phase,
  type TaskEnvironment,
  type Variables,
} from "../harbor-task.js";

/** As Harbor runs every command, but an image need not have bash. */
const THROUGH_BASH = 'if command -v bash >/dev/null; then exec bash -c "$0"; fi; exec sh -c "$0"';
export const throughBash = (script: string): string[] => ["/bin/sh", "-c", THROUGH_BASH, script];

const imagesWithoutTests = new WeakSet<Image>();

export class LiveEnvironment {
  /** What the agent has as /logs, on the host. */
  readonly logs: string;
  readonly #mounts: Mount[];
  /** What the image itself has in /tests, if anything. */
  readonly #ownTests: string;

  constructor(
    readonly site: Site,
    private readonly definition: TaskEnvironment,
    private readonly context: RoundContext,
    /** A flag's, which stands for every phase's. */
    private readonly network: string | undefined,
  ) {
    const folder = (name: string): string => site.makeFolder(join(site.folder, name));
    this.logs = folder("logs");
    this.#ownTests = join(site.folder, "own-tests");
    for (const name of ["agent", "artifacts", "verifier"]) folder(`logs/${name}`);
    // Mounted for the agent too, so that what it leaves running cannot remove or replace the verifier's.
    this.#mounts = [
      { source: this.logs, target: "/logs" },
      { source: folder("agents-verifier-logs"), target: "/logs/verifier" },
      { source: folder("agents-tests"), target: "/tests" },
    ];
  }

  async start(): Promise<void> {
    const { site, definition } = this;
    const image = site.blueprint.image as Image;
    if (!imagesWithoutTests.has(image)) {
      await site.copyOut("/tests", this.#ownTests);
      if (existsSync(this.#ownTests))
        cpSync(this.#ownTests, join(site.folder, "agents-tests"), {
          recursive: true,
          verbatimSymlinks: true,
        });
      else imagesWithoutTests.add(image);
    }
    if (definition.files) await this.receive(definition.files);
    if (image.entrypoint.length > 0)
      await this.#start([...image.entrypoint, "sh", "-c", "sleep infinity"], {}, { keepDescendants: true });
    const problem = await this.checkHealth(definition.healthcheck);
    if (problem) throw new InfrastructureError("setup_failed", problem);
  }

  /** How a phase's stages are seated. It also switches the network, for all that runs. */
  enter(
    { user, network }: Partial<Phase>,
    variables: Variables = {},
    mounts: readonly Mount[] = [],
  ): SeatOptions {
    this.site.sandbox.relay.network = new Network(this.network ?? network ?? this.definition.network);
    const kept = this.#mounts.filter(({ target }) => !mounts.some((it) => it.target === target));
    const env = expanded({ ...this.definition.env, ...variables }, this.context.inherited);
    return { user, cwd: this.site.workdir, mounts: [...kept, ...mounts], env, keepsImagesHome: true };
  }

  /** A fresh folder with these files, to be mounted. `script` is made executable. */
  stock(files: FileSet, script: string, hasImagesTests = false): string {
    const folder = this.site.makeFolder(this.site.freshPath());
    for (const [name, source] of files) {
      const target = join(folder, name);
      this.site.makeFolder(dirname(target));
      copyFileSync(source, target);
      chmodSync(target, statSync(source).mode & 0o111 ? 0o755 : 0o644);
    }
    // Last, so that nothing is written through one of the image's links.
    if (hasImagesTests && existsSync(this.#ownTests))
      cpSync(this.#ownTests, folder, { recursive: true, force: false, verbatimSymlinks: true });
    if (lstatSync(join(folder, script), { throwIfNoEntry: false })?.isFile())
      chmodSync(join(folder, script), 0o755);
    return folder;
  }

  /** Copies a folder of the task's into the working folder. */
  async receive(folder: string): Promise<void> {
    const copy = this.site.freshPath();
    cpSync(folder, copy, { recursive: true, dereference: true });
    await this.site.copyIn(copy, this.site.workdir);
  }

  /** Whether it exits 0. What it leaves running stays. */
  async run(script: string, phase: Partial<Phase>): Promise<boolean> {
    const options = { timeoutMs: phase.timeoutMs, keepDescendants: true };
    try {
      const outcome = await outcomeOfRoot(await this.#start(throughBash(script), phase, options));
      this.context.signal.throwIfAborted();
      return outcome?.exitCode === 0;
    } catch (error) {
      // An agent may have broken the shell.
      if (error instanceof SpawnError) return false;
      throw error;
    }
  }

  /** Says what is wrong, if it never passes. */
  async checkHealth(check: Healthcheck | undefined, user?: string): Promise<string | undefined> {
    if (!check) return undefined;
    const startPeriodEndsAt = Date.now() + check.startPeriodMs;
    for (let failures = 0; ; ) {
      const isStarting = Date.now() < startPeriodEndsAt;
      if (await this.run(check.command, { user, timeoutMs: check.timeoutMs })) return undefined;
      if (!isStarting && ++failures >= check.retries) return `its healthcheck failed: ${check.command}`;
      await pause(isStarting ? check.startIntervalMs : check.intervalMs, this.context.signal);
    }
  }

  async #start(
    [program = "", ...args]: string[],
    phase: Partial<Phase>,
    options: SpawnOptions,
  ): Promise<Tree> {
    const { scope, log } = this.context;
    const { spawn, env }: SandboxedStage = this.site.seat("agent", this.context.inherited, {
      ...this.enter(phase),
      isGuest: false,
    });
    const tree = await scope.start((signal) =>
      spawn(program, args, { ...options, env, signal, graceMs: 0, stdio: ["ignore", "pipe", "pipe"] }),
    );
    log("setup").take(tree.stdout);
    log("setup").take(tree.stderr);
    return tree;
  }
}

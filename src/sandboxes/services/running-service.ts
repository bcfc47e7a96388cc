import type { Readable } from "node:stream";
import { pause } from "../../scope/deadline.js";
import { deferred } from "../../scope/deferred.js";
import { messageOf } from "../../scope/message.js";
import type { Scope } from "../../scope/scope.js";
import type { Stoppable } from "../../scope/stoppable.js";
import { scriptEnding } from "../../scoring/report.js";
import type { CappedLog } from "../../store/capped-log.js";
import { outcomeToJson } from "../../tree/outcome.js";
import type { SpawnOptions } from "../../tree/spawn.js";
import type { Tree } from "../../tree/tree.js";
import type { Archive } from "../archive.js";
import type { Service } from "../blueprint.js";
import type { Image } from "../engine.js";
import { HEAD_START_MS, untilIdle } from "../idle.js";
import type { IsolatedSandbox } from "../isolated-sandbox.js";
import type { IsolatedWorkspace } from "../isolated-workspace.js";
import { lastWordsOf } from "../tool.js";
import type { Condition } from "./service.js";

const PROBE_EVERY_MS = { min: 5, max: 250 };
const RESTART_AFTER_MS = { min: 100, max: 10_000 };
const QUOTED_LENGTH_MAX = 300;

export interface ServiceContext {
  workspace: IsolatedWorkspace;
  scope: Scope<Stoppable>;
  signal: AbortSignal;
  log(): CappedLog;
}

export interface Failure {
  problem: string;
  /** Nothing that the agent did can have caused it. */
  isOwn: boolean;
}

/** One service's program, in its sandbox. */
export class RunningService {
  /** While it is down, after an ending that was no success. */
  failure: Failure | undefined;
  #tree: Tree | undefined;
  #isOver = false;
  readonly #started = deferred<void>();
  /** Once it will not be started again. */
  readonly #over = deferred<void>();
  #health: Promise<void> | undefined;
  readonly #image: Image;

  /** `isExposed` tells whether the agent could have affected it by now. */
  constructor(
    readonly service: Service,
    private readonly sandbox: IsolatedSandbox,
    private readonly context: ServiceContext,
    private readonly isExposed: () => boolean,
  ) {
    this.#image = sandbox.blueprint.image as Image;
    sandbox.relay.stage = `service ${service.name}`;
    sandbox.relay.holdsConnectionsUntil = Infinity;
  }

  get workdir(): string {
    return this.sandbox.workdir;
  }

  start(): void {
    this.sandbox.relay.holdsConnectionsUntil = performance.now() + HEAD_START_MS;
    void this.#keepRunning().finally(() => {
      this.sandbox.relay.holdsConnectionsUntil = 0;
      this.#isOver = true;
      this.#started.resolve();
      this.#over.resolve();
    });
  }

  /** Throws if it never will be. */
  async reach(condition: Condition): Promise<void> {
    await (condition === "completed" ? this.#over : this.#started).promise;
    if (condition === "healthy") {
      this.#health ??= this.#awaitHealth();
      await this.#health;
    }
    if (this.#isOver && this.failure) throw new Error(this.failure.problem);
  }

  /** Until it has nothing to do, for one whose files are about to be read. */
  async settle(): Promise<void> {
    if (this.#tree) await untilIdle(this.#tree, this.context.signal);
  }

  /** Whether a command succeeds beside its program. */
  async passes({
    command,
    timeoutMs,
    user,
  }: {
    command: string[];
    timeoutMs: number;
    user?: string;
  }): Promise<boolean> {
    const tree = await this.#spawn(command, { timeoutMs }, user).catch(() => undefined);
    const outcome = await tree?.done;
    return outcome?.cause === "exit" && outcome.exitCode === 0;
  }

  get(path: string, exclude?: readonly string[]): Archive {
    return this.sandbox.get(path, { exclude });
  }

  async #keepRunning(): Promise<void> {
    const { restarts } = this.service;
    for (let count = 0; await this.#runOnce(); count++) {
      if (count >= (this.failure ? restarts.failed : restarts.succeeded)) return;
      const { signal } = this.context;
      await pause(Math.min(RESTART_AFTER_MS.min * 2 ** count, RESTART_AFTER_MS.max), signal);
      if (signal.aborted) return;
    }
  }

  /** Returns whether it ended by itself, and so may be started again. */
  async #runOnce(): Promise<boolean> {
    const { name, keepsInput, blueprint } = this.service;
    const { entrypoint, command = [] } = this.#image;
    const fail = (how: string, isOwn: boolean): void => {
      this.failure = { problem: `its service ${name} ${how}`, isOwn };
    };
    try {
      if (entrypoint.length + command.length === 0) throw new Error("neither it nor its image has a command");
      const stdio = [keepsInput ? "pipe" : "ignore", "pipe", "pipe"] as const;
      const { memoryBytesMax } = blueprint.limits;
      this.#tree = await this.#spawn([...entrypoint, ...command], { stdio, memoryBytesMax });
    } catch (error) {
      fail(`could not be started: ${messageOf(error)}`, !this.isExposed());
      return false;
    }
    this.failure = undefined;
    this.#started.resolve();
    const lastWords = lastWordsOf(this.#tree.stderr);
    const outcome = await this.#tree.done;
    const { cause, exitCode } = outcome;
    if (cause === "exit" && exitCode === 0) return true;
    const said = lastWords().slice(-QUOTED_LENGTH_MAX);
    // An agent that fills this machine's memory or its disk can get any service killed.
    fail(scriptEnding(outcomeToJson(outcome)) + (said && `: ${said}`), cause === "exit" && !this.isExposed());
    return ["exit", "signal", "memory"].includes(cause);
  }

  /** It has as long as Docker gives it, but is asked more often. */
  async #awaitHealth(): Promise<void> {
    const { healthcheck } = this.#image;
    if (!healthcheck) return;
    const { command, intervalMs, startPeriodMs, retries } = healthcheck;
    const endsAt = performance.now() + startPeriodMs + retries * intervalMs;
    for (let failures = 1; !this.#isOver; failures++) {
      if (await this.passes(healthcheck)) {
        this.sandbox.relay.holdsConnectionsUntil = 0;
        return;
      }
      this.context.signal.throwIfAborted();
      if (failures >= retries && performance.now() > endsAt) break;
      await pause(Math.min(PROBE_EVERY_MS.min * 2 ** failures, PROBE_EVERY_MS.max, intervalMs));
    }
    if (this.#isOver && !this.failure) return;
    const unhealthy = `its service ${this.service.name} failed its healthcheck: ${command.join(" ")}`;
    throw new Error(this.failure?.problem ?? unhealthy);
  }

  /** As in a container, all of its programs share one process space. */
  async #spawn(
    [program = "", ...args]: readonly string[],
    options: SpawnOptions,
    user?: string,
  ): Promise<Tree> {
    const { scope, workspace } = this.context;
    const view = { user, cwd: this.workdir, seesOtherStages: true };
    const { spawn, env } = this.sandbox.launcherFor("agent", {}, view);
    const all = { ...env, ...workspace.relayed(this.sandbox, this.service.env) };
    const stdio = ["ignore", "pipe", "pipe"] as const;
    const tree = await scope.start((signal) =>
      spawn(program, args, { stdio, ...options, env: all, signal, graceMs: 0 }),
    );
    for (const output of [tree.stdout, tree.stderr]) this.#log(output);
    return tree;
  }

  /** Each line begins with the service's name. */
  #log(output: Readable | null): void {
    let isInLine = false;
    output?.on("data", (chunk: Buffer) => {
      const [text, prefix] = [chunk.toString("latin1"), `${this.service.name} | `];
      const lines = (isInLine ? "" : prefix) + text.replace(/\n(?!$)/g, `\n${prefix}`);
      isInLine = !text.endsWith("\n");
      this.context.log().write(Buffer.from(lines, "latin1"));
    });
  }
}

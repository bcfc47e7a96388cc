import { Socket } from "node:net";
import type { Readable, Writable } from "node:stream";
import { inspect } from "node:util";
import { type Deferred, deferred } from "../scope/deferred.js";
import { STOP_CAUSES, type StopOptions } from "../scope/stoppable.js";
import type { Channel } from "./channel.js";
import { CleanupError, KeeperError } from "./errors.js";
import { checkedAmount } from "./limits.js";
import type { Cause, Exit, Outcome } from "./outcome.js";
import { Output } from "./output.js";
import { encodeRequest, type KeeperEvent, STUCK_AFTER_MS, signalNumber } from "./protocol.js";
import type { Leftover, ProcessSample, Sample } from "./sample.js";
import { releaseKeeper } from "./spare-keepers.js";
import type { Start } from "./start-request.js";
import type { OutputTaker, PipeEnd } from "./stdio.js";

export interface TreeStopOptions extends StopOptions {
  /** In place of the tree's own. It can shorten a stop that is under way, and never lengthens one. */
  graceMs?: number;
  /** @internal What to ask with before SIGTERM; null if the tree has had its signal already. */
  signal?: NodeJS.Signals | null;
}

/** @internal */
export interface Launched {
  channel: Channel;
  pipes: (PipeEnd | undefined)[];
  start: Start;
  pid: number;
  sharesTerminal: boolean;
}

type State =
  | { phase: "running" }
  | { phase: "stopping"; attempt: Deferred<Outcome>; cancelDeadline: () => void }
  | { phase: "stuck" }
  | { phase: "over"; result: Promise<Outcome> };

/** A root process and everything that it starts. */
export class Tree {
  /** For logs. Reins never signals a saved pid, and neither should you. */
  readonly pid: number;
  /** An error here, such as a root that never reads, is ignored unless you listen for it. */
  readonly stdin: Writable | null;
  readonly stdout: Readable | null;
  readonly stderr: Readable | null;
  /** The root's observed end. Both fields are null if it could not be observed. */
  readonly exited: Promise<Exit>;
  /** The first cause, as soon as it is fixed. */
  readonly decided: Promise<Cause>;
  /** Resolves when the tree is empty, or with `clean: false` when that was not confirmed. Never rejects. */
  readonly done: Promise<Outcome>;
  /** @internal The terminal's Ctrl-C reaches the root directly. */
  readonly sharesTerminal: boolean;

  readonly #channel: Channel;
  readonly #graceMs: number;
  readonly #keepsDescendants: boolean;
  readonly #takeOutput: OutputTaker | undefined;
  readonly #outputs = new Map<number, Output>();
  readonly #exited = deferred<Exit>();
  readonly #decided = deferred<Cause>();
  readonly #done = deferred<Outcome>();
  #cancelTimeout: (() => void) | undefined;
  #state: State = { phase: "running" };
  #cause: Cause | undefined;
  #hasLostOutput = false;
  #rootEnd: (KeeperEvent & { type: "exited" }) | undefined;
  #leftovers: Leftover[] = [];
  #inspection:
    | { sample: Deferred<Sample>; processes: ProcessSample[]; cancelDeadline: () => void }
    | undefined;

  /** @internal */
  constructor(launched: Launched) {
    const { channel, pipes } = launched;
    const { timeoutMs, graceMs } = launched.start.limits;
    this.#channel = channel;
    this.#graceMs = graceMs;
    this.#keepsDescendants = launched.start.keepDescendants;
    this.#takeOutput = launched.start.takeOutput;
    this.pid = launched.pid;
    this.sharesTerminal = launched.sharesTerminal;
    this.stdin = inputOf(pipes[0]);
    this.stdout = this.#read(1, pipes[1]);
    this.stderr = this.#read(2, pipes[2]);
    this.exited = this.#exited.promise;
    this.decided = this.#decided.promise;
    this.done = this.#done.promise;
    this.#cancelTimeout = timeoutMs > 0 ? channel.expect("the timeout", timeoutMs) : undefined;
    channel.listener = {
      onEvent: (event) => this.#handle(event),
      onLoss: (reason, isSwept) => {
        const limit = channel.link.limitPassed?.();
        this.#cause ??= limit;
        this.#end(this.#outcome(isSwept || limit !== undefined), reason);
      },
    };
  }

  /** The first 16 of the descendants that had to be stopped. Complete once `done` has resolved. */
  get leftovers(): readonly Leftover[] {
    return this.#leftovers;
  }

  /** Resolves once the tree is empty. Rejects with a `CleanupError` otherwise; call it again to retry. */
  async stop(options: TreeStopOptions = {}): Promise<Outcome> {
    const { force, cause = "cancelled", signal = "SIGTERM" } = options;
    const graceMs = force ? 0 : checkedAmount("graceMs", options.graceMs ?? this.#graceMs);
    if (!STOP_CAUSES.includes(cause)) {
      throw new TypeError(`cause must be one of ${STOP_CAUSES.join(", ")}, not ${inspect(cause)}.`);
    }
    if (this.#state.phase === "over") return this.#state.result;
    const fields = [`cause=${cause}`, `grace_ms=${graceMs}`, `signal=${signal ? signalNumber(signal) : 0}`];
    this.#channel.send(encodeRequest("stop", fields));
    return this.#awaitEmpty(graceMs);
  }

  /** Replaces its timeout with one that counts from now, or with none for 0. */
  setDeadline(leftMs: number): void {
    if (this.#cause || this.#state.phase === "over") return;
    this.#cancelTimeout?.();
    this.#cancelTimeout = leftMs > 0 ? this.#channel.expect("the timeout", leftMs) : undefined;
    this.#channel.send(encodeRequest("deadline", [`timeout_ms=${checkedAmount("leftMs", leftMs)}`]));
  }

  /** Lists the tree's live processes. Concurrent calls share one answer. */
  async inspect(): Promise<Sample> {
    if (this.#state.phase === "over") throw this.#unavailable();
    if (!this.#inspection) {
      const channel = this.#channel;
      this.#inspection = { sample: deferred(), processes: [], cancelDeadline: channel.expect("a sample", 0) };
      channel.send(encodeRequest("inspect"));
    }
    return this.#inspection.sample.promise;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.stop();
  }

  #read(stream: number, pipe: PipeEnd | undefined): Output | null {
    if (pipe === undefined) return null;
    const output = new Output(pipe);
    this.#outputs.set(stream, output);
    this.#takeOutput?.(output, stream === 1 ? "stdout" : "stderr");
    return output;
  }

  #readLate(event: KeeperEvent & { type: "pipe" }): void {
    try {
      this.#read(event.stream, this.#channel.openPipe(event));
    } catch {
      // Its output would be missing, and a full pipe would hold it up. Neither is its own doing.
      this.#hasLostOutput = true;
      this.stop({ force: true }).catch(() => {});
    }
  }

  #awaitEmpty(graceMs: number): Promise<Outcome> {
    const earlier = this.#state.phase === "stopping" ? this.#state : undefined;
    if (earlier && graceMs > 0) return earlier.attempt.promise;
    earlier?.cancelDeadline();
    const attempt = earlier?.attempt ?? deferred<Outcome>();
    // A stop that the keeper began by itself has nobody waiting on it.
    attempt.promise.catch(() => {});
    const cancelDeadline = this.#channel.expect("the stop", graceMs + STUCK_AFTER_MS);
    this.#state = { phase: "stopping", attempt, cancelDeadline };
    // Windows has no SIGTERM, and the end of input is how most programs there learn to stop.
    if (process.platform === "win32" && !this.#channel.link.isInSandbox) this.stdin?.destroy();
    return attempt.promise;
  }

  #handle(event: KeeperEvent): boolean {
    switch (event.type) {
      case "pipe":
        if (!this.#takeOutput || event.stream === 0 || this.#outputs.has(event.stream)) return false;
        this.#readLate(event);
        return true;
      case "cause":
        if (this.#cause) return false;
        this.#decide(this.#hasLostOutput ? "lost" : event.cause);
        return true;
      case "exited":
        if (!this.#cause || this.#rootEnd) return false;
        this.#rootEnd = event;
        this.#exited.resolve(event.exit);
        return true;
      case "leftovers":
        this.#leftovers = [];
        return true;
      case "leftover":
        return this.#leftovers.push({ pid: event.pid, name: event.name }) <= 16;
      case "process":
        return this.#inspection !== undefined && this.#inspection.processes.push(event.process) <= 256;
      case "sample":
        return this.#finishInspection(event);
      case "stuck":
        this.#giveUpWaiting();
        return true;
      case "empty":
        if (!this.#rootEnd) return false;
        releaseKeeper(this.#channel);
        this.#end(this.#outcome(true, event), "");
        return true;
      default:
        return false;
    }
  }

  #decide(cause: Cause): void {
    this.#cause = cause;
    this.#cancelTimeout?.();
    this.#decided.resolve(cause);
    const isKept = this.#keepsDescendants && (cause === "exit" || cause === "signal");
    if (!isKept && this.#state.phase === "running") void this.#awaitEmpty(this.#graceMs);
  }

  #finishInspection({ count, memoryBytes, cpuMs }: KeeperEvent & { type: "sample" }): boolean {
    if (!this.#inspection) return false;
    const { sample, processes, cancelDeadline } = this.#inspection;
    this.#inspection = undefined;
    cancelDeadline();
    sample.resolve({ memoryBytes, cpuMs, processes, truncated: count > processes.length });
    return true;
  }

  #outcome(clean: boolean, totals?: KeeperEvent & { type: "empty" }): Outcome {
    return {
      cause: (!this.#hasLostOutput && this.#cause) || "lost",
      exitCode: this.#rootEnd?.exit.exitCode ?? null,
      signal: this.#rootEnd?.exit.signal ?? null,
      leftovers: totals?.leftovers ?? null,
      clean,
      durationMs: this.#rootEnd?.durationMs ?? null,
      cpuMs: totals?.cpuMs ?? null,
      peakMemoryBytes: totals?.peakMemoryBytes ?? null,
      ownership: this.#channel.link.keeper.ownership,
    };
  }

  /** The keeper goes on killing, and a later stop learns whether that has worked. */
  #giveUpWaiting(): void {
    if (this.#state.phase !== "stopping") return;
    const { attempt, cancelDeadline } = this.#state;
    this.#state = { phase: "stuck" };
    cancelDeadline();
    // Node may exit meanwhile.
    this.#channel.link.control.unref?.();
    const outcome = this.#outcome(false);
    void this.#settle(outcome).then(() =>
      attempt.reject(new CleanupError(this.pid, "a process in it has outlived SIGKILL", outcome, true)),
    );
  }

  #end(outcome: Outcome, reasonIfUnclean: string): void {
    const result = this.#settle(outcome).then(() => {
      if (!outcome.clean) throw new CleanupError(this.pid, reasonIfUnclean, outcome, false);
      return outcome;
    });
    const attempt = this.#state.phase === "stopping" ? this.#state.attempt : undefined;
    result.then(attempt?.resolve, attempt?.reject ?? (() => {}));
    this.#state = { phase: "over", result };
    this.#inspection?.sample.reject(this.#unavailable());
  }

  async #settle(outcome: Outcome): Promise<void> {
    this.#decided.resolve(outcome.cause);
    this.#exited.resolve({ exitCode: outcome.exitCode, signal: outcome.signal });
    this.stdin?.destroy();
    await Promise.all(Array.from(this.#outputs.values(), (output) => output.drain()));
    this.#done.resolve(outcome);
  }

  #unavailable(): KeeperError {
    return new KeeperError(`The tree of process ${this.pid} has ended, so it cannot be inspected.`);
  }
}

function inputOf(pipe: PipeEnd | undefined): Writable | null {
  const socket = typeof pipe === "number" ? new Socket({ fd: pipe, readable: false, writable: true }) : pipe;
  return socket?.on("error", () => {}) ?? null;
}

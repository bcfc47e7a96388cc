import type {
  ContentBlock,
  InitializeResponse,
  SessionModeState,
  TerminalOutputResponse,
} from "@agentclientprotocol/sdk";
import { newId } from "../schemas/rollout.js";
import type { SessionState } from "../schemas/session.js";
import { deferred } from "../scope/deferred.js";
import type { StopOptions, Stoppable } from "../scope/stoppable.js";
import { KeeperError } from "../tree/errors.js";
import { checkedAmount } from "../tree/limits.js";
import type { Cause, Outcome } from "../tree/outcome.js";
import type { Leftover } from "../tree/sample.js";
import { SessionStateError } from "./errors.js";
import { pathsOf } from "./file-access.js";
import { type Established, setConfigOption, setMode } from "./handshake.js";
import { History, type ResourceSample } from "./history.js";
import { Instance } from "./instance.js";
import type { SessionOptions } from "./options.js";
import { protectionsOf } from "./protections.js";
import type { Runtime } from "./runtime.js";
import type { Hold, PromptOptions, Session } from "./session.js";
import { BufferedTurn, type Turn } from "./turn.js";

export interface SessionOwner {
  runtime: Runtime;
  release(session: HostedSession, options?: StopOptions): Promise<void>;
  /** An agent has been started, so there is something to sample. */
  onStart(): void;
}

/** A session as its host holds it. */
export class HostedSession implements Session, Stoppable {
  readonly id = newId();
  readonly cwd: string;
  lastActiveAt = 0;
  /** Replaced only after it has ended. */
  instance: Instance;
  readonly samples = new History();
  readonly #options: SessionOptions & { cwd: string };
  readonly #holds = new Set<{ reason: string }>();
  readonly #decided = deferred<Cause>();
  readonly #done = deferred<{ clean: true }>();
  #turn: BufferedTurn | undefined;
  #isClosing = false;
  #failure: Error | undefined;

  constructor(
    options: SessionOptions,
    private readonly owner: SessionOwner,
  ) {
    const { resolve } = pathsOf(owner.runtime.files);
    this.cwd = resolve(options.cwd ?? ".");
    const additionalDirectories = options.additionalDirectories?.map((folder) => resolve(folder));
    this.#options = { ...options, cwd: this.cwd, additionalDirectories };
    this.instance = this.#launch(undefined);
  }

  /** An instance that ends without its session having been closed was evicted. */
  get state(): SessionState {
    const { phase } = this.instance.state;
    if (phase === "open") return this.#turn ? "busy" : "idle";
    if (phase === "stopping") return this.#isClosing ? "closing" : "evicting";
    if (phase === "ended") return this.#isClosing ? "closed" : "evicted";
    return phase === "stuck" ? "cleanup-failed" : "starting";
  }

  get error(): Error | undefined {
    return this.instance.state.phase === "stuck" ? this.instance.state.error : this.#failure;
  }

  get outcome(): Outcome | undefined {
    const outcome = this.instance.agent?.outcome;
    return outcome && { ...outcome, clean: this.instance.state.phase === "ended" };
  }

  get leftovers(): readonly Leftover[] {
    return this.instance.agent?.tree.leftovers ?? [];
  }

  /** The first cause of its end, as soon as that is fixed. */
  get decided(): Promise<Cause> {
    return this.#decided.promise;
  }

  get done(): Promise<{ clean: true }> {
    return this.#done.promise;
  }

  get closed(): Promise<void> {
    return this.done.then(() => {});
  }

  get agentSessionId(): string | undefined {
    return this.instance.established?.sessionId;
  }

  get agentInfo(): InitializeResponse | undefined {
    return this.instance.established?.agentInfo;
  }

  get modes(): SessionModeState | undefined {
    return this.instance.established?.modes;
  }

  get isRestored(): boolean {
    return this.instance.established?.isRestored ?? false;
  }

  get isClosing(): boolean {
    return this.#isClosing;
  }

  get protections(): string[] {
    const holds = Array.from(this.#holds, ({ reason }) => reason);
    return protectionsOf(this.instance, this.samples, { hasTurn: this.#turn !== undefined, holds });
  }

  prompt(
    prompt: string | readonly ContentBlock[],
    { timeoutMs = 0, settleMs = 0, signal }: PromptOptions = {},
  ): Turn {
    checkedAmount("timeoutMs", timeoutMs);
    checkedAmount("settleMs", settleMs);
    this.#refuseIfClosing();
    if (this.#turn)
      throw new SessionStateError("The session is in the middle of a turn. Await it, or cancel it.");
    const blocks: ContentBlock[] =
      typeof prompt === "string" ? [{ type: "text", text: prompt }] : [...prompt];
    this.#turn = new BufferedTurn(async (turn) => {
      const cancel = (): void => turn.cancel();
      if (signal?.aborted) cancel();
      signal?.addEventListener("abort", cancel);
      try {
        return await (await this.#awake()).prompt(blocks, turn, timeoutMs, settleMs);
      } finally {
        signal?.removeEventListener("abort", cancel);
        this.#turn = undefined;
        this.#touch();
      }
    });
    return this.#turn;
  }

  /** @internal */
  moveTurnDeadline(leftMs: number): void {
    this.instance.agent?.moveTurnDeadline(leftMs);
  }

  cancel(): void {
    this.#turn?.cancel();
  }

  async setMode(modeId: string): Promise<void> {
    using _ = this.hold("changing its mode");
    const { agent, established } = await (await this.#awake()).ready;
    await setMode(agent, established, modeId);
  }

  async setConfigOption(configId: string, value: string): Promise<void> {
    using _ = this.hold("changing an option");
    const { agent, established } = await (await this.#awake()).ready;
    await setConfigOption(agent, established, configId, value);
  }

  hold(reason: string): Hold {
    const hold = { reason };
    this.#holds.add(hold);
    const release = (): void => {
      if (this.#holds.delete(hold)) this.#touch();
    };
    return { release, [Symbol.dispose]: release };
  }

  terminalOutput(terminalId: string): TerminalOutputResponse | undefined {
    return this.instance.terminals.find(terminalId)?.output();
  }

  history(): ResourceSample[] {
    return this.samples.read(this.owner.runtime.clock.now());
  }

  async sample(): Promise<ResourceSample> {
    const { instance, samples } = this;
    const sample = await samples.record(instance.trees(), () => ({
      at: this.owner.runtime.clock.now(),
      state: this.state,
    }));
    if (instance.agent && samples.areDescendantsBusy(instance.agent.tree.pid)) this.#touch();
    return sample;
  }

  close({
    force,
    cause = this.state === "idle" ? "completed" : "cancelled",
  }: StopOptions = {}): Promise<void> {
    return this.owner.release(this, { force, cause });
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async stop(options: StopOptions = {}): Promise<void> {
    this.#isClosing = true;
    const { instance } = this;
    const stopped = instance.stop(options);
    const decide = (): void => this.#decided.resolve(instance.agent?.cause ?? options.cause ?? "cancelled");
    // An agent that is still being spawned may turn out to have ended first.
    if (instance.agent) decide();
    else instance.ready.then(decide, decide);
    await stopped;
    this.#done.resolve({ clean: true });
  }

  #launch(earlier: Established | undefined): Instance {
    const endWith = (failure: Error | Promise<Error> | undefined): void => {
      if (this.#isClosing) return;
      if (!instance.agent)
        this.#decided.resolve(failure instanceof KeeperError && failure.outcome ? "lost" : "spawn-failed");
      void Promise.resolve(failure).then((error) => {
        this.#failure ??= error;
      });
      // A failure of the cleanup shows in `state` and `error`.
      this.stop().catch(() => {});
    };
    const listener = { onActivity: () => this.#touch(), onFailure: () => endWith(instance.agent?.failure()) };
    const instance = new Instance(this.#options, earlier, listener, this.owner.runtime);
    instance.ready.then(() => this.#touch(), endWith);
    this.#touch();
    this.owner.onStart();
    return instance;
  }

  /** Waits out an eviction, retrying one that failed, and starts the agent again. */
  async #awake(): Promise<Instance> {
    const { instance } = this;
    if (instance.state.phase === "starting" || instance.state.phase === "open") return instance;
    this.#refuseIfClosing();
    await instance.stop();
    this.#refuseIfClosing();
    if (this.instance === instance) this.instance = this.#launch(instance.established);
    return this.instance;
  }

  #refuseIfClosing(): void {
    if (!this.#isClosing) return;
    const reason = this.#failure ? ` ${this.#failure.message}` : "";
    throw new SessionStateError(`The session has been closed.${reason}`);
  }

  #touch(): void {
    this.lastActiveAt = this.owner.runtime.clock.now();
  }
}

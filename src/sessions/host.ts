import { client, type InitializeResponse } from "@agentclientprotocol/sdk";
import { Scope } from "../scope/scope.js";
import { type ShutdownOptions, shutdown } from "../scope/shutdown.js";
import type { StopOptions, Stoppable } from "../scope/stoppable.js";
import { checkedAmount } from "../tree/limits.js";
import { Agent, type AgentOwner, spawnAgent } from "./agent.js";
import { SessionStateError } from "./errors.js";
import { type EvictionOptions, Evictor } from "./eviction.js";
import { HostedSession, type SessionOwner } from "./hosted-session.js";
import { type AgentOptions, checkCommand, type SessionOptions } from "./options.js";
import { type Runtime, systemRuntime } from "./runtime.js";
import type { Session } from "./session.js";

const SAMPLE_MS_DEFAULT = 5000;
const LOGIN_MS_DEFAULT = 300_000;
/** Only a backstop: every session bounds its own stop, and says better why that failed. */
const STOP_MS_MAX = 3_600_000;

export interface SessionHostOptions {
  /** Without it, no session is evicted. */
  eviction?: EvictionOptions;
  /** How often sessions are sampled and considered for eviction. Default 5 s. */
  sampleMs?: number;
  /** @internal */
  runtime?: Partial<Runtime>;
}

/** Owns ACP sessions, from before their agents start until nothing of them is left. */
export class SessionHost implements Stoppable {
  readonly #runtime: Runtime;
  readonly #scope: Scope<HostedSession | Agent>;
  readonly #evictor: Evictor | undefined;
  readonly #sampleMs: number;
  readonly #sampling = new Set<HostedSession>();
  #cancelSweep: (() => void) | undefined;

  constructor(options: SessionHostOptions = {}) {
    const { eviction, sampleMs = SAMPLE_MS_DEFAULT, runtime } = options;
    this.#runtime = { ...systemRuntime, ...runtime };
    this.#scope = new Scope({ deadlineMs: STOP_MS_MAX, clock: this.#runtime.clock });
    this.#sampleMs = checkedAmount("sampleMs", sampleMs);
    checkedAmount("idleMs", eviction?.idleMs ?? 0);
    this.#evictor = eviction && new Evictor(eviction, this.#runtime.clock);
  }

  /** Every session that is not closed: also those that are starting, evicted, or whose cleanup failed. */
  sessions(): Session[] {
    return this.#hosted().filter(({ state }) => state !== "closed");
  }

  get(id: string): Session | undefined {
    return this.sessions().find((session) => session.id === id);
  }

  /** Resolves when the agent is ready for a prompt. If it rejects, the agent has been stopped. */
  async open(options: SessionOptions): Promise<Session> {
    const { session, ready } = this.begin(options);
    await ready;
    return session;
  }

  /** @internal As `open`, for a caller that needs the session while it is starting. */
  begin(options: SessionOptions): { session: HostedSession; ready: Promise<void> } {
    checkCommand(options.command);
    if (this.#scope.isStopping) throw new SessionStateError("The host is shutting down.");
    const owner: SessionOwner = {
      runtime: this.#runtime,
      release: (session, stop) => this.#scope.release(session, stop),
      onStart: () => this.#scheduleSweep(),
    };
    const session = this.#scope.add(new HostedSession(options, owner));
    void session.done.then(() => this.#restIfIdle());
    const ready = session.instance.ready.then(
      () => {},
      async (error: unknown) => {
        // If this fails too, the session stays listed with that error.
        await session.close().catch(() => {});
        throw error;
      },
    );
    return { session, ready };
  }

  /** Starts an agent only to learn its capabilities and login methods. */
  probe(options: AgentOptions): Promise<InitializeResponse> {
    return this.#withHelper(options, (agent) => agent.initialize({}));
  }

  /** Starts an agent only to log in, for agents that remember that. It may take 5 minutes by default. */
  async login(options: AgentOptions & { authMethod: string }): Promise<void> {
    await this.#withHelper(options, async (agent) => {
      await agent.initialize({});
      await agent.request(
        "authenticate",
        { methodId: options.authMethod },
        options.answerTimeoutMs ?? LOGIN_MS_DEFAULT,
      );
    });
  }

  /** Closes every session at once. Rejects with every failure; call it again to retry. */
  stop(options?: StopOptions): Promise<void> {
    this.#cancelSweep?.();
    return this.#scope.stop(options);
  }

  /** Stops gracefully for 15 s, then by force for 15 s. */
  shutdown(options?: Omit<ShutdownOptions, "clock">): Promise<void> {
    return shutdown(this, { ...options, clock: this.#runtime.clock });
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.shutdown();
  }

  async #withHelper<Result>(options: AgentOptions, use: (agent: Agent) => Promise<Result>): Promise<Result> {
    checkCommand(options.command);
    const agent = await this.#scope.start(async () => {
      const owner: AgentOwner = {
        app: client(),
        onUpdate: () => undefined,
        closeSession: async () => {},
        // Its request then fails once its tree is gone.
        onFailure: () => void started.stop().catch(() => {}),
      };
      const started = new Agent(
        await spawnAgent(options, this.#runtime),
        options,
        owner,
        this.#runtime.clock,
      );
      return started;
    });
    try {
      return await use(agent);
    } finally {
      await this.#scope.release(agent, { cause: "completed" });
    }
  }

  #hosted(): HostedSession[] {
    return this.#scope.members().filter((member) => member instanceof HostedSession);
  }

  #withProcesses(): HostedSession[] {
    return this.#hosted().filter(({ instance }) => instance.state.phase !== "ended");
  }

  #scheduleSweep(): void {
    if (this.#scope.isStopping) return;
    this.#cancelSweep ??= this.#runtime.clock.after(this.#sampleMs, () => this.#sweep());
  }

  /** A host with nothing running has no timer to keep Node alive. */
  #restIfIdle(): void {
    if (this.#withProcesses().length > 0) return;
    this.#cancelSweep?.();
    this.#cancelSweep = undefined;
  }

  #sweep(): void {
    this.#cancelSweep = undefined;
    const sessions = this.#withProcesses();
    if (sessions.length === 0) return;
    this.#scheduleSweep();
    for (const session of sessions.filter((candidate) => !this.#sampling.has(candidate))) {
      this.#sampling.add(session);
      void session.sample().finally(() => this.#sampling.delete(session));
    }
    this.#evictor?.sweep(sessions);
  }
}

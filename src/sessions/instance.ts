import { setMaxListeners } from "node:events";
import type { ContentBlock, PromptResponse, SessionNotification } from "@agentclientprotocol/sdk";
import { pause } from "../scope/deadline.js";
import { messageOf } from "../scope/message.js";
import { Scope } from "../scope/scope.js";
import type { StopOptions, Stoppable } from "../scope/stoppable.js";
import { KeeperError } from "../tree/errors.js";
import { Agent, type AgentOwner, spawnAgent } from "./agent.js";
import { ProtocolViolation, quoted } from "./errors.js";
import { Files } from "./files.js";
import { type Established, handshake, noteMode } from "./handshake.js";
import { OpenWork } from "./open-work.js";
import type { SessionOptions } from "./options.js";
import { Permissions } from "./permissions.js";
import type { OwnedTree, Runtime } from "./runtime.js";
import { servicesApp } from "./services.js";
import { DISPOSAL_MS, Terminals } from "./terminals.js";
import type { BufferedTurn } from "./turn.js";

export const CANCEL_MS = 10_000;
/** An agent that never falls quiet has still ended its turn. */
const SETTLE_ROUNDS_MAX = 20;

type InstanceState = { phase: "starting" | "open" | "stopping" | "ended" } | { phase: "stuck"; error: Error };

export interface InstanceListener {
  onActivity(): void;
  /** The agent has ended or failed by itself. The listener must stop the instance. */
  onFailure(): void;
}

/** One life of a session's agent, with its terminals. An evicted session gets a new one when it is next used. */
export class Instance implements Stoppable {
  /** Rejects if the agent cannot be started. The instance must still be stopped. */
  readonly ready: Promise<{ agent: Agent; established: Established }>;
  readonly terminals: Terminals;
  readonly permissions: Permissions;
  readonly work = new OpenWork();
  state: InstanceState = { phase: "starting" };
  agent: Agent | undefined;
  established: Established | undefined;
  readonly #agentScope: Scope<Agent>;
  readonly #closing = new AbortController();
  #turn: BufferedTurn | undefined;

  constructor(
    private readonly options: SessionOptions & { cwd: string },
    private readonly earlier: Established | undefined,
    private readonly listener: InstanceListener,
    private readonly runtime: Runtime,
  ) {
    this.terminals = new Terminals(options, runtime);
    this.permissions = new Permissions(options.onPermission);
    this.#agentScope = new Scope({ deadlineMs: DISPOSAL_MS + (options.graceMs ?? 0), clock: runtime.clock });
    this.ready = this.#start();
  }

  /** The agent's first. */
  trees(): OwnedTree[] {
    return [...this.#agentScope.members().map(({ tree }) => tree), ...this.terminals.liveTrees()];
  }

  async prompt(
    prompt: ContentBlock[],
    turn: BufferedTurn,
    timeoutMs = 0,
    settleMs = 0,
  ): Promise<PromptResponse> {
    const {
      agent,
      established: { sessionId },
    } = await this.ready;
    if (turn.cancellation.aborted) return { stopReason: "cancelled" };
    let cancelDeadline: (() => void) | undefined;
    const cancel = (): void => {
      agent.cancelTurn(sessionId);
      const giveUp = (): void => agent.fail(`did not end its turn within ${CANCEL_MS} ms of being cancelled`);
      cancelDeadline = this.runtime.clock.after(CANCEL_MS, giveUp);
    };
    turn.cancellation.addEventListener("abort", cancel);
    this.#turn = turn;
    try {
      const response = await agent.request("session/prompt", { sessionId, prompt }, timeoutMs);
      if (response.stopReason === "cancelled") this.work.noteCancelledTurn();
      turn.cancellation.removeEventListener("abort", cancel);
      for (
        let round = 0, seen = -1;
        settleMs > 0 && seen !== turn.updates && round < SETTLE_ROUNDS_MAX;
        round++
      ) {
        seen = turn.updates;
        await pause(settleMs, turn.cancellation, this.runtime.clock);
      }
      return response;
    } finally {
      this.#turn = undefined;
      turn.cancellation.removeEventListener("abort", cancel);
      cancelDeadline?.();
    }
  }

  /** The agent and the terminals are stopped side by side, so that neither can hold up the other. */
  async stop(options?: StopOptions): Promise<void> {
    if (this.state.phase === "starting" || this.state.phase === "open") this.state = { phase: "stopping" };
    this.#turn?.cancel();
    this.#closing.abort();
    const results = await Promise.allSettled([this.#agentScope.stop(options), this.terminals.stop(options)]);
    const failures = results.flatMap((result) => (result.status === "rejected" ? [result.reason] : []));
    // A keeper that was lost during the start may have left the agent running, with nothing to stop it by.
    const lostStart =
      this.agent || failures.length > 0 ? undefined : await this.ready.catch((error: unknown) => error);
    if (lostStart instanceof KeeperError && lostStart.outcome?.clean === false) failures.push(lostStart);
    if (failures.length === 0) this.state = { phase: "ended" };
    if (this.state.phase === "ended") return;
    const error = new AggregateError(
      failures,
      `The session's cleanup failed: ${failures.map(messageOf).join("; ")}`,
    );
    this.state = { phase: "stuck", error };
    throw error;
  }

  async #start(): Promise<{ agent: Agent; established: Established }> {
    const { options, runtime } = this;
    const agent = await this.#agentScope.start(async () => {
      // Known from its first moment, because its tree may have ended already.
      this.agent = new Agent(await spawnAgent(options, runtime), options, this.#asOwner(), runtime.clock);
      return this.agent;
    });
    const established = await handshake(agent, this.options, this.earlier);
    if (this.state.phase !== "starting") throw await agent.failure();
    this.established = established;
    this.state = { phase: "open" };
    return { agent, established };
  }

  #asOwner(): AgentOwner {
    const { cwd, additionalDirectories = [] } = this.options;
    const app = servicesApp({
      files: new Files([cwd, ...additionalDirectories], this.runtime.files),
      terminals: this.terminals,
      permissions: this.permissions,
      admit: (sessionId) => this.#admit(sessionId),
      cancellation: () => {
        const signal = this.#turn?.cancellation ?? this.#closing.signal;
        // One listener for each open question, of which the wire allows only so many.
        setMaxListeners(0, signal);
        return signal;
      },
    });
    return {
      app,
      onUpdate: (notification, size) => this.#deliver(notification, size),
      onFailure: this.listener.onFailure,
      closeSession: () => this.#closeSession(),
    };
  }

  /** Until the handshake ends, the session's id is not known. */
  #admit(sessionId: string): boolean {
    this.listener.onActivity();
    return this.established === undefined || this.established.sessionId === sessionId;
  }

  #deliver({ sessionId, update }: SessionNotification, size: number): Promise<void> | undefined {
    if (!this.#admit(sessionId))
      throw new ProtocolViolation(`sent an update for an unknown session, ${quoted(sessionId)}`);
    // What comes during the handshake is history. It tells of no work by this agent.
    if (this.established) {
      this.work.note(update);
      if (update.sessionUpdate === "current_mode_update") noteMode(this.established, update.currentModeId);
    }
    if (this.established || !this.earlier) this.options.onUpdate?.(update);
    return this.#turn?.push(update, size);
  }

  async #closeSession(): Promise<void> {
    const { agent, established } = this;
    if (!established?.agentInfo.agentCapabilities?.sessionCapabilities?.close) return;
    await agent?.request("session/close", { sessionId: established.sessionId }, 0);
  }
}

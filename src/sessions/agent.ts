import type { Readable, Writable } from "node:stream";
import {
  type AgentRequestMethod,
  type AgentRequestParamsByMethod,
  type AgentRequestResponsesByMethod,
  type ClientApp,
  type ClientCapabilities,
  type ClientConnection,
  type InitializeResponse,
  PROTOCOL_VERSION,
  RequestError,
} from "@agentclientprotocol/sdk";
import type { Clock } from "../scope/clock.js";
import { pause, within } from "../scope/deadline.js";
import { messageOf } from "../scope/message.js";
import type { StopOptions, Stoppable } from "../scope/stoppable.js";
import { GRACE_MS_DEFAULT } from "../tree/limits.js";
import type { Cause, Outcome } from "../tree/outcome.js";
import { AgentError, endingInWords, ProtocolViolation, quoted, RefusalError } from "./errors.js";
import { RESPONSE_SCHEMAS } from "./messages.js";
import { type AgentOptions, ANSWER_TIMEOUT_MS_DEFAULT } from "./options.js";
import type { OwnedTree, Runtime } from "./runtime.js";
import { TextTail } from "./text-tail.js";
import { Wire, type WireListener } from "./wire.js";

const STDERR_TAIL_BYTES = 4096;
/** For all that is asked of an agent before it is signalled. A shorter grace period shortens it. */
const ASKING_MS = 2000;
/** An agent's output ends a moment before its exit is seen, and many exit a moment after their input ends. */
const EXIT_WAIT_MS = 500;

export interface AgentOwner extends Pick<WireListener, "onUpdate"> {
  /** Answers the agent's requests. */
  app: ClientApp;
  /** Asks the agent to close its session, in a graceful stop, once its turn has ended. */
  closeSession(): Promise<unknown>;
  /** The agent has ended or failed, and must be stopped. */
  onFailure(): void;
}

export function spawnAgent(options: AgentOptions, runtime: Runtime): Promise<OwnedTree> {
  const { command, cwd, env, timeoutMs, graceMs, memoryBytesMax, processesMax } = options;
  const [program = "", ...args] = command;
  return runtime.spawn(program, args, { cwd, env, timeoutMs, graceMs, memoryBytesMax, processesMax });
}

/** An ACP agent's tree, and the connection to it. */
export class Agent implements Stoppable {
  readonly #connection: ClientConnection;
  readonly #wire: Wire;
  readonly #stderr = new TextTail(STDERR_TAIL_BYTES);
  readonly #stopAsking = new AbortController();
  #ending: { cause: Cause; fault?: string } | undefined;
  #lastTurn: Promise<unknown> | undefined;
  #moveTurnDeadline: ((leftMs: number) => void) | undefined;
  #asking: Promise<unknown> | undefined;
  #outcome: Outcome | undefined;

  constructor(
    readonly tree: OwnedTree,
    private readonly options: AgentOptions,
    private readonly owner: AgentOwner,
    private readonly clock: Clock,
  ) {
    this.#stderr.take(tree.stderr);
    if (options.onStderr) tree.stderr?.on("data", options.onStderr);
    const listener = { onUpdate: owner.onUpdate, onWire: options.onWire };
    this.#wire = new Wire(tree.stdin as Writable, tree.stdout as Readable, listener);
    this.#connection = owner.app.connect(this.#wire.stream());
    void this.#connection.closed.then(() => this.#noteDisconnection());
    void tree.decided.then((cause) => {
      if (this.#decide(cause)) owner.onFailure();
    });
  }

  /** The first cause. It may be fixed before the tree's own, which then only saw the agent obey. */
  get cause(): Cause | undefined {
    return this.#ending?.cause;
  }

  /** Known once a stop has succeeded or failed. */
  get outcome(): Outcome | undefined {
    return this.#outcome;
  }

  async initialize(clientCapabilities: ClientCapabilities): Promise<InitializeResponse> {
    const response = await this.request("initialize", {
      protocolVersion: PROTOCOL_VERSION,
      clientCapabilities,
    });
    if (response.protocolVersion === PROTOCOL_VERSION) return response;
    this.fail(`speaks version ${response.protocolVersion} of the protocol, not ${PROTOCOL_VERSION}`);
    throw await this.failure();
  }

  /** Rejects with `RefusalError`, or with `AgentError` once the agent has been stopped. A timeout of 0 is none. */
  async request<Method extends AgentRequestMethod>(
    method: Method,
    params: AgentRequestParamsByMethod[Method],
    timeoutMs = this.options.answerTimeoutMs ?? ANSWER_TIMEOUT_MS_DEFAULT,
  ): Promise<AgentRequestResponsesByMethod[Method]> {
    const giveUp = (): void => this.fail(`did not answer ${method} within ${timeoutMs} ms`, "timeout");
    const isTimedTurn = method === "session/prompt" && timeoutMs > 0;
    let cancelDeadline: (() => void) | undefined;
    const setDeadline = (leftMs: number): void => {
      cancelDeadline?.();
      cancelDeadline = leftMs > 0 ? this.clock.after(leftMs, giveUp) : undefined;
      // The timer only lets the agent be asked politely first. The keeper ends the turn even if Node is blocked.
      // It has one deadline, which a timeout on the whole session may have taken.
      if (isTimedTurn && !this.options.timeoutMs) this.tree.setDeadline(leftMs && leftMs + ASKING_MS);
    };
    setDeadline(timeoutMs);
    if (isTimedTurn) this.#moveTurnDeadline = setDeadline;
    try {
      const answer = this.#connection.agent.request(method, params);
      if (method === "session/prompt") this.#lastTurn = answer.catch(() => {});
      const response = await answer;
      if (RESPONSE_SCHEMAS[method]?.safeParse(response).success === false) {
        this.fail(`sent a malformed answer to ${method}: ${quoted(JSON.stringify(response))}`);
      }
      if (this.#ending?.fault === undefined) return response;
    } catch (error) {
      if (error instanceof RequestError && this.#ending?.fault === undefined) throw refusal(method, error);
    } finally {
      setDeadline(0);
      if (isTimedTurn) this.#moveTurnDeadline = undefined;
    }
    throw await this.failure();
  }

  /** From now, for the turn in flight, if that has a deadline. */
  moveTurnDeadline(leftMs: number): void {
    this.#moveTurnDeadline?.(leftMs);
  }

  cancelTurn(sessionId: string): void {
    // If the connection has closed, the turn is failing already.
    this.#connection.agent.notify("session/cancel", { sessionId }).catch(() => {});
  }

  /** Gives up on the agent, unless it is ending already. `fault` continues a sentence that begins "The agent". */
  fail(fault: string, cause: Cause = "cancelled"): void {
    if (this.#decide(cause, fault)) this.owner.onFailure();
  }

  /** Why the agent is gone. It waits for its tree and nothing more, so it is known before a stop is over. */
  async failure(): Promise<AgentError> {
    const outcome = this.#withFirstCause(await this.tree.done);
    const { lastJunk } = this.#wire;
    const what = this.#ending?.fault ?? endingInWords(outcome);
    const isViolation = this.#ending?.fault !== undefined && outcome.cause === "cancelled";
    const hint = lastJunk && !what.includes(lastJunk) ? ` It had printed ${lastJunk}, which is not ACP.` : "";
    return new AgentError(`The agent ${what}.${hint}`, outcome, this.#stderr.read().text, isViolation);
  }

  async stop({ force, cause = "cancelled" }: StopOptions = {}): Promise<void> {
    this.#decide(cause);
    if (force) this.#stopAsking.abort();
    this.#asking ??= this.#askToExit();
    await this.#asking;
    try {
      this.#outcome = this.#withFirstCause(await this.tree.stop({ force, cause }));
    } catch (error) {
      void this.tree.done.then((outcome) => {
        this.#outcome ??= this.#withFirstCause(outcome);
      });
      throw error;
    }
  }

  async #askToExit(): Promise<void> {
    const { signal } = this.#stopAsking;
    const ask = async (): Promise<void> => {
      await this.#lastTurn;
      await this.owner.closeSession().catch(() => {});
      this.tree.stdin?.end();
      await pause(EXIT_WAIT_MS, signal, this.clock);
    };
    const askingMs = Math.min(ASKING_MS, this.options.graceMs ?? GRACE_MS_DEFAULT);
    await Promise.race([ask(), pause(askingMs, signal, this.clock), this.tree.decided]);
    this.#stopAsking.abort();
  }

  async #noteDisconnection(): Promise<void> {
    const { reason } = this.#connection.signal;
    if (reason instanceof ProtocolViolation) return this.fail(reason.message);
    if (!this.tree.stdout?.readableEnded) return this.fail(`could not be followed: ${messageOf(reason)}`);
    await within(EXIT_WAIT_MS, "Its exit", this.tree.decided, this.clock).catch(() =>
      this.fail("closed its output"),
    );
  }

  #decide(cause: Cause, fault?: string): boolean {
    if (this.#ending) return false;
    this.#ending = { cause, fault };
    return true;
  }

  #withFirstCause(outcome: Outcome): Outcome {
    return { ...outcome, cause: this.#ending?.cause ?? outcome.cause };
  }
}

function refusal(method: string, { message, data, code }: RequestError): RefusalError {
  const detail = data == null ? "" : ` ${JSON.stringify(data)}`;
  return new RefusalError(`The agent refused ${method}: ${(message + detail).slice(0, 1000)}`, code);
}

import type {
  ContentBlock,
  InitializeResponse,
  SessionModeState,
  TerminalOutputResponse,
} from "@agentclientprotocol/sdk";
import type { SessionState } from "../schemas/session.js";
import type { StopOptions } from "../scope/stoppable.js";
import type { Outcome } from "../tree/outcome.js";
import type { Leftover } from "../tree/sample.js";
import type { ResourceSample } from "./history.js";
import type { Turn } from "./turn.js";

export interface PromptOptions {
  /** If the turn takes longer, the session is closed and the turn rejects with the cause `timeout`. */
  timeoutMs?: number;
  /** Some agents send text after their answer. The turn then lasts until they have been quiet for this long. */
  settleMs?: number;
  /** Cancels the turn. */
  signal?: AbortSignal;
}

export interface Hold extends Disposable {
  release(): void;
}

/** A conversation with an agent. It outlives an eviction of the agent's processes. */
export interface Session extends AsyncDisposable {
  readonly id: string;
  readonly cwd: string;
  readonly state: SessionState;
  /** Why its cleanup failed, or else why it ended without being asked to. */
  readonly error: Error | undefined;
  /** Of its latest agent, once that has been stopped. */
  readonly outcome: Outcome | undefined;
  /** The first 16 descendants that had to be stopped with that agent. */
  readonly leftovers: readonly Leftover[];
  /** Resolves once it is closed and nothing of it is left, and never otherwise. */
  readonly closed: Promise<void>;
  /** The agent's own name for the conversation, for `resume`. */
  readonly agentSessionId: string | undefined;
  readonly agentInfo: InitializeResponse | undefined;
  readonly modes: SessionModeState | undefined;
  /** The agent took up an earlier conversation. False after an eviction if it could not. */
  readonly isRestored: boolean;
  /** Milliseconds since the epoch. */
  readonly lastActiveAt: number;
  /** Why it may not be evicted now, in words. */
  readonly protections: readonly string[];

  /** One turn at a time. An evicted session is started again first. */
  prompt(prompt: string | readonly ContentBlock[], options?: PromptOptions): Turn;
  /** Cancels the turn in flight, if there is one. */
  cancel(): void;
  setMode(modeId: string): Promise<void>;
  /** Sets one of the agent's own options, such as its model. */
  setConfigOption(configId: string, value: string): Promise<void>;
  /** Keeps it from eviction until released. */
  hold(reason: string): Hold;
  /** For showing a terminal that a tool call names. Undefined once it has been released. */
  terminalOutput(terminalId: string): TerminalOutputResponse | undefined;
  /** Oldest first. Reading it probes nothing. */
  history(): ResourceSample[];
  /** Resolves once nothing of it is left. If it rejects, the session stays listed: call it again to retry. */
  close(options?: StopOptions): Promise<void>;
}

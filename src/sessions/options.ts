import type { McpServer, SessionUpdate } from "@agentclientprotocol/sdk";
import type { Limits } from "../tree/limits.js";
import type { PermissionHandler, PermissionPolicy } from "./permissions.js";

export const ANSWER_TIMEOUT_MS_DEFAULT = 60_000;
/** For an agent's only turn, after which late text would have nowhere to go. */
export const LAST_TURN_SETTLE_MS = 250;

/** The limits hold for the agent's tree. Those on memory and processes also hold for each terminal's. */
export interface AgentOptions extends Limits {
  /** The program and its arguments. No shell is involved. */
  command: readonly string[];
  /** Default: this process's. */
  cwd?: string;
  /** Replaces this process's environment, for the agent and its terminals. */
  env?: Readonly<Record<string, string | undefined>>;
  /** How long the agent may take to answer anything but a prompt. Default 60 s. */
  answerTimeoutMs?: number;
  /** Each line of the protocol exactly as it passed, without its line break. */
  onWire?(from: "agent" | "client", line: string): void;
  onStderr?(chunk: Buffer): void;
}

export interface SessionOptions extends AgentOptions {
  /** Folders besides `cwd` in which the agent may have files read and written. */
  additionalDirectories?: readonly string[];
  mcpServers?: readonly McpServer[];
  /** The id of one of the agent's login methods, to use before the session is made. */
  authMethod?: string;
  mode?: string;
  /** The `agentSessionId` of an earlier session, to continue it. */
  resume?: string;
  /** Default `deny`. */
  onPermission?: PermissionPolicy | PermissionHandler;
  /** Every update, also between turns, and the history that `resume` replays. */
  onUpdate?(update: SessionUpdate): void;
}

/** A turn's deadline does not cover the agent's start, but an agent gets no longer to start than to answer. */
export const answerTimeoutWithin = (turnMs: number | undefined): number =>
  Math.min(turnMs || ANSWER_TIMEOUT_MS_DEFAULT, ANSWER_TIMEOUT_MS_DEFAULT);

export function checkCommand(command: readonly string[]): void {
  if (!Array.isArray(command) || command.length === 0) {
    throw new TypeError('command must be a program and its arguments, such as ["opencode", "acp"].');
  }
}

import type { Outcome } from "../tree/outcome.js";

/** The agent ended, or had to be stopped, while something was asked of it. */
export class AgentError extends Error {
  override readonly name = "AgentError";

  constructor(
    /** One sentence, without the agent's stderr. */
    readonly reason: string,
    readonly outcome: Outcome,
    readonly stderrTail: string,
    /** It broke the protocol, and Reins stopped it for that. The outcome's cause is then `cancelled`. */
    readonly isViolation: boolean,
  ) {
    super(stderrTail.trim() ? `${reason} Its stderr ended with:\n${stderrTail.trimEnd()}` : reason);
  }
}

const AUTH_REQUIRED = -32_000;

/** The agent answered a request with an error. It is still running. */
export class RefusalError extends Error {
  override readonly name = "RefusalError";

  constructor(
    message: string,
    /** JSON-RPC's. */
    readonly code: number,
  ) {
    super(message);
  }

  /** It may say so when the session is made, or only at the first prompt. */
  get needsLogin(): boolean {
    return this.code === AUTH_REQUIRED;
  }
}

/** The session cannot do that now: it is closed, or in the middle of a turn. */
export class SessionStateError extends Error {
  override readonly name = "SessionStateError";
}

/** What the agent did wrong, as the rest of a sentence that begins "The agent". */
export class ProtocolViolation extends Error {
  override readonly name = "ProtocolViolation";
}

/** An agent's text, short enough for a message and with nothing that could steer a terminal. */
export const quoted = (text: string): string =>
  JSON.stringify(text.length > 200 ? `${text.slice(0, 200)}…` : text);

/** The rest of a sentence that begins "The agent". */
export function endingInWords({ cause, exitCode, signal }: Outcome): string {
  if (cause === "exit") return `exited with code ${exitCode}`;
  if (cause === "signal") return `was killed by ${signal}`;
  if (cause === "timeout") return "timed out";
  if (cause === "memory" || cause === "processes") return `passed its limit on ${cause}`;
  return cause === "lost" ? "was lost with its keeper" : "was closed";
}

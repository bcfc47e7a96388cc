import { SHUTDOWN_MESSAGE } from "../../controller/reports.js";
import type { Cause, Outcome } from "../../tree/outcome.js";
import { signalNumber } from "../../tree/protocol.js";

/** Agent Lightning's words, where it has any: its users match on them. */
const AGENT_ERRORS: Record<Exclude<Cause, "exit" | "signal" | "completed">, string> = {
  timeout: "local subprocess timed out",
  memory: "local subprocess exceeded its memory limit",
  processes: "local subprocess exceeded its process limit",
  cancelled: "cancelled",
  shutdown: SHUTDOWN_MESSAGE,
  lost: "local subprocess is not running",
  "spawn-failed": "local subprocess spawn failed",
};

/** Why an agent with this outcome failed, or null if it did not. */
export function agentError({ cause, exitCode, signal }: Outcome): string | null {
  if (cause === "completed" || (cause === "exit" && exitCode === 0)) return null;
  if (cause !== "exit" && cause !== "signal") return AGENT_ERRORS[cause];
  const code = signal === null ? exitCode : -signalNumber(signal);
  return code === null ? AGENT_ERRORS.lost : `subprocess exited with code ${code}`;
}

/** Whether an ending with this cause says something about the agent. */
export const isAgentsOwn = (cause: Cause): boolean =>
  cause !== "cancelled" && cause !== "shutdown" && cause !== "lost" && cause !== "spawn-failed";

/** How a script ended, as the rest of a sentence that begins with its name. */
export function scriptEnding({ cause, exitCode, signal }: Outcome): string {
  if (cause === "exit") return `exited with code ${exitCode}`;
  if (cause === "signal") return `was killed by ${signal}`;
  return cause === "timeout" ? "timed out" : `did not finish (${cause})`;
}

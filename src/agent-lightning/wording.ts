// Agent Lightning's users match on its words for how an agent ended, so its routes keep them.
import { agentsWords, CAUSE_MESSAGES, type Report } from "../scoring/report.js";
import { signalNumber } from "../tree/protocol.js";

const AGENT_LIGHTNING_MESSAGES: typeof CAUSE_MESSAGES = {
  timeout: "local subprocess timed out",
  memory: "local subprocess exceeded its memory limit",
  processes: "local subprocess exceeded its process limit",
  cancelled: "cancelled",
  shutdown: "local controller shutdown",
  lost: "local subprocess is not running",
  "spawn-failed": "local subprocess spawn failed",
};
const CAUSES = Object.keys(AGENT_LIGHTNING_MESSAGES) as (keyof typeof AGENT_LIGHTNING_MESSAGES)[];

/** A report's error, with Agent Lightning's words in place of those with which Reins begins it. */
export function errorMessageOf({ error, outcome }: Pick<Report, "error" | "outcome">): string | null {
  if (error === null || outcome === null) return error;
  const code = outcome.signal === null ? outcome.exit_code : -signalNumber(outcome.signal);
  const pairs = CAUSES.map((cause) => [CAUSE_MESSAGES[cause], AGENT_LIGHTNING_MESSAGES[cause]]);
  pairs.push([agentsWords(outcome) ?? "", `subprocess exited with code ${code}`]);
  const [own = "", its = ""] = pairs.find(([words]) => words && error.startsWith(words)) ?? [];
  return its + error.slice(own.length);
}

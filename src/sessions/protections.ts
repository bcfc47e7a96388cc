import type { History } from "./history.js";
import type { Instance } from "./instance.js";

/** Why a session may not be evicted. Only a live agent's work counts: what one that is gone began protects nothing. */
export function protectionsOf(
  { state, agent, permissions, terminals, work }: Instance,
  samples: History,
  { hasTurn, holds }: { hasTurn: boolean; holds: readonly string[] },
): string[] {
  const ofSession = [hasTurn && "a turn in flight", ...holds.map((reason) => `a hold: ${reason}`)];
  const ofAgent =
    state.phase === "open" && agent
      ? [
          permissions.isPending && "a pending permission",
          terminals.isAnyLive && "a live terminal",
          work.hasToolCall && "an unfinished tool call",
          work.hasPlanTask && "an unfinished plan task",
          samples.areDescendantsBusy(agent.tree.pid) === true && "a busy descendant",
        ]
      : [];
  return [...ofSession, ...ofAgent].filter((reason) => reason !== false);
}

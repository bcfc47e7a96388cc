import type { SessionState } from "../rollout/session.js";
import type { History } from "./history.js";
import type { Instance, InstanceState } from "./instance.js";

/** An instance that ends without its session having been closed was evicted. */
export function stateOf(
  { phase }: InstanceState,
  { isClosing, hasTurn }: { isClosing: boolean; hasTurn: boolean },
): SessionState {
  switch (phase) {
    case "starting":
      return "starting";
    case "open":
      return hasTurn ? "busy" : "idle";
    case "stopping":
      return isClosing ? "closing" : "evicting";
    case "stuck":
      return "cleanup-failed";
    case "ended":
      return isClosing ? "closed" : "evicted";
  }
}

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

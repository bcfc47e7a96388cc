import type { Outcome } from "../../tree/outcome.js";
import { exitStatusOfOutcome } from "../exit-status.js";

/** For a turn that did not end with `end_turn`. An agent that exits 0 in the middle of one has still failed. */
export function exitStatusOfFailedTurn(outcome?: Outcome): number {
  const wasStopped = outcome?.clean && ["cancelled", "shutdown", "completed"].includes(outcome.cause);
  return outcome === undefined || wasStopped ? 1 : exitStatusOfOutcome(outcome) || 1;
}

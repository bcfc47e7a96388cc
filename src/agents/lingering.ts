import { type Outcome, unmeasuredOutcome } from "../tree/outcome.js";
import type { Tree } from "../tree/tree.js";

/**
 * For a tree that keeps its descendants: how its root ended, if that was by itself. The rest then lives until
 * it is stopped, so its `done` must not be waited for before that.
 */
export async function outcomeOfRoot(tree: Tree): Promise<Outcome | undefined> {
  const cause = await tree.decided;
  if (cause !== "exit" && cause !== "signal") return undefined;
  return { ...unmeasuredOutcome(cause, true), ...(await tree.exited) };
}

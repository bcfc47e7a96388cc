import type { StopCause } from "../scope/stoppable.js";
import type { Tree } from "../tree/tree.js";
import type { Launcher } from "./sandbox.js";

/** The trees of one sandbox that have not ended yet. */
export class LiveTrees {
  readonly #trees = new Set<Tree>();

  get isEmpty(): boolean {
    return this.#trees.size === 0;
  }

  track(launcher: Launcher): Launcher {
    const add = (tree: Tree): Tree => {
      this.#trees.add(tree);
      void tree.done.then(() => this.#trees.delete(tree));
      return tree;
    };
    return {
      spawn: (...args) => launcher.spawn(...args).then(add),
      spawnShell: (...args) => launcher.spawnShell(...args).then(add),
    };
  }

  async kill(cause: StopCause): Promise<void> {
    if (this.isEmpty) return;
    await Promise.all(Array.from(this.#trees, (tree) => tree.stop({ force: true, cause })));
  }
}

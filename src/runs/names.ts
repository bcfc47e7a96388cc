import { NotFoundError } from "../errors/bad-input.js";
import type { Run } from "../store/runs.js";
import type { Store } from "../store/store.js";

export const nameOfRun = (store: Store, id: number): string => store.runs.get(id)?.name ?? "(pruned)";

export function runNamed(store: Store, name: string): Run {
  const run = store.runs.named(name);
  if (run) return run;
  throw new NotFoundError(
    store.runs.wasPruned(name)
      ? `The run "${name}" was pruned.`
      : `There is no run called "${name}". \`reins ps\` lists them.`,
  );
}

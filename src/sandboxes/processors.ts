import { availableParallelism } from "node:os";

/** How many sandboxes keep to each processor. */
const loads = Array<number>(availableParallelism()).fill(0);

export interface Share {
  processors: readonly [first: number, count: number];
  release(): void;
}

/** bubblewrap has no cgroup, so a sandbox is kept to the processors that have the fewest others. */
export function shareOfProcessors(cpus: number): Share {
  const [first, count] = [loads.indexOf(Math.min(...loads)), Math.min(Math.ceil(cpus), loads.length)];
  const add = (change: number): void => {
    for (let at = first; at < first + count; at++)
      loads[at % loads.length] = (loads[at % loads.length] ?? 0) + change;
  };
  add(1);
  return { processors: [first, count], release: () => add(-1) };
}

import type { Store } from "../src/store/store.js";
import type { Faults } from "./faults.js";
import { violationIn } from "./judge.js";
import type { RunClient } from "./runs.js";
import type { Trainer } from "./trainer.js";

/** Gathers each rollout's evidence for the judge. Adds to `violations`, and returns the count of each cause. */
export function judgeAll(
  store: Store,
  trainer: Trainer,
  runs: readonly RunClient[],
  faults: Faults,
  records: ReadonlyMap<string, string[]>,
  violations: Set<string>,
): Map<string, number> {
  for (const run of runs) for (const violation of run.violations(store)) violations.add(violation);
  const queued = Array.from(trainer.tasks, ([id, task]) => ({
    id,
    task,
    firstSeenState: trainer.endings.get(id),
  }));
  const causes = new Map<string, number>();
  for (const { id, task, firstSeenState } of [...queued, ...runs.flatMap((run) => run.tries(store))]) {
    const report = store.endings.reportOf(id);
    const holder = store.database.get<{ controller: string | null }>(
      "SELECT controller FROM rollouts WHERE id = ?",
      id,
    );
    const evidence = {
      task,
      report,
      records: records.get(id) ?? [],
      firstSeenState,
      hasLostEvent: trainer.acknowledgedEvents.has(id) && [...store.events.of(id, "note")].length === 0,
      // A controller's id ends in its pid.
      faults: faults.suffered.get(Number(holder?.controller?.split("-").at(-1))) ?? new Set<string>(),
    };
    const violation = violationIn(evidence);
    const { error, outcome } = report ?? {};
    if (violation)
      violations.add(
        `${violation}: rollout ${id} ${JSON.stringify({ task, records: evidence.records, faults: [...evidence.faults], error, outcome })}`,
      );
    const cause = outcome?.cause ?? "none";
    causes.set(cause, (causes.get(cause) ?? 0) + 1);
  }
  return causes;
}

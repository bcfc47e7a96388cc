import { readFileSync } from "node:fs";
import type { Store } from "../src/store/store.js";
import type { Faults } from "./faults.js";
import { violationIn } from "./judge.js";
import type { Trainer } from "./trainer.js";

/** Gathers each rollout's evidence for the judge. Adds to `violations`, and returns the count of each cause. */
export function judgeAll(
  store: Store,
  trainer: Trainer,
  faults: Faults,
  recordsFile: string,
  violations: Set<string>,
): Map<string, number> {
  const records = new Map<string, string[]>();
  for (const [, id = "", record = ""] of readFileSync(recordsFile, "utf8").matchAll(/^(\d+) (.*)$/gm)) {
    records.set(id, [...(records.get(id) ?? []), record]);
  }
  const causes = new Map<string, number>();
  for (const [id, task] of trainer.tasks) {
    const report = store.endings.reportOf(id);
    const holder = store.database.get<{ controller: string | null }>(
      "SELECT controller FROM rollouts WHERE id = ?",
      id,
    );
    const evidence = {
      task,
      report,
      records: records.get(id) ?? [],
      firstSeenState: trainer.endings.get(id),
      hasLostEvent: trainer.acknowledgedEvents.has(id) && [...store.events.of(id, "note")].length === 0,
      // A controller's id ends in its pid.
      faults: faults.suffered.get(Number(holder?.controller?.split("-").at(-1))) ?? new Set<string>(),
    };
    const violation = violationIn(evidence);
    const { error, outcome } = report ?? {};
    if (violation)
      violations.add(
        `${violation}: rollout ${id} ${JSON.stringify({ task, records: evidence.records, error, outcome })}`,
      );
    const cause = outcome?.cause ?? "none";
    causes.set(cause, (causes.get(cause) ?? 0) + 1);
  }
  return causes;
}

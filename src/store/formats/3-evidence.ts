import type Sqlite from "better-sqlite3";

/** Format 2 kept the facts of one agent and one check side by side. They become the only step. Others pass unchanged. */
export function withSteps(report: unknown): unknown {
  if (typeof report !== "object" || report === null || !("mishap" in report)) return report;
  const { mishap, failure, written, check, extended_ms, ...rest } = report as Record<string, unknown>;
  const checked = check && { ...check, reward_file: (check as { written: unknown }).written };
  const step = { outcome: rest.outcome, failure, reward_file: written, check: checked, extended_ms };
  return { ...rest, infrastructure_fault: mishap, steps: [step], combine: "mean" };
}

/** For the reports that a controller had saved, and not yet sent. */
export function migrateLedger(sqlite: Sqlite.Database): void {
  sqlite.function("with_steps", (json) => JSON.stringify(withSteps(JSON.parse(String(json)))));
  sqlite.exec("UPDATE ledger SET report = with_steps(report) WHERE report IS NOT NULL");
}

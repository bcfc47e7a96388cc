import type { Cause } from "../tree/outcome.js";
import type { Database } from "./database.js";

export interface LedgerRow {
  id: string;
  token: string;
  launched_at_ms: number | null;
  cause: Cause | null;
  report: string | null;
}

/** Controllers' unsettled tickets, and every id that was ever launched. A `queue` is a run or a gateway's address. */
export class LedgerRows {
  constructor(private readonly database: Database) {}

  owners(queue: string): string[] {
    const sql = "SELECT DISTINCT owner FROM ledger WHERE queue = ?";
    return this.database.all<{ owner: string }>(sql, queue).map(({ owner }) => owner);
  }

  transfer(queue: string, from: string, to: string): void {
    this.database.run("UPDATE ledger SET owner = ? WHERE queue = ? AND owner = ?", to, queue, from);
  }

  ownedBy(queue: string, owner: string): LedgerRow[] {
    return this.database.all("SELECT * FROM ledger WHERE queue = ? AND owner = ?", queue, owner);
  }

  enter(
    queue: string,
    owner: string,
    { id, token }: Pick<LedgerRow, "id" | "token">,
    launchedAtMs: number | null,
  ): void {
    const sql = "INSERT INTO ledger (token, queue, id, owner, launched_at_ms) VALUES (?, ?, ?, ?, ?)";
    this.database.run(sql, token, queue, id, owner, launchedAtMs);
  }

  /** False if there is no such ticket. */
  setLaunched(token: string, atMs: number): boolean {
    const sql = "UPDATE ledger SET launched_at_ms = ? WHERE token = ?";
    return this.database.run(sql, Math.floor(atMs), token).changes === 1;
  }

  /** False if the id is in the history already. */
  addToHistory(queue: string, id: string): boolean {
    return this.database.run("INSERT OR IGNORE INTO launches VALUES (?, ?)", queue, id).changes === 1;
  }

  setCause(token: string, cause: Cause): void {
    this.database.run("UPDATE ledger SET cause = ifnull(cause, ?) WHERE token = ?", cause, token);
  }

  setReport(token: string, json: string): void {
    this.database.run("UPDATE ledger SET report = ? WHERE token = ?", json, token);
  }

  remove(token: string): void {
    this.database.run("DELETE FROM ledger WHERE token = ?", token);
  }
}

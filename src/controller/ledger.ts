import type { Report } from "../rollout/report.js";
import type { Store } from "../store/store.js";
import type { Cause } from "../tree/outcome.js";
import type { Ledger, LedgerEntry, Ticket } from "./ports.js";

interface Row extends Ticket {
  launched_at_ms: number | null;
  cause: Cause | null;
  report: string | null;
}

/** The ledger of one controller of one queue, in a state folder that others may share. */
export class StoreLedger implements Ledger {
  /** A lock that lasts until the store closes or this process dies. It marks the entries as looked after. */
  readonly #owner: string;

  constructor(
    private readonly store: Store,
    private readonly queue: string,
  ) {
    // The first free seat, so that lock files do not pile up over restarts.
    let seat = 0;
    while (!store.locks.hold(`controller ${seat} of ${queue}`)) seat++;
    this.#owner = `controller ${seat} of ${queue}`;
  }

  recover(): Promise<LedgerEntry[]> {
    const { database, locks } = this.store;
    return this.store.write(() => {
      const owners = database.all<{ owner: string }>(
        "SELECT DISTINCT owner FROM ledger WHERE queue = ?",
        this.queue,
      );
      return owners
        .filter(({ owner }) => owner === this.#owner || !locks.isHeld(owner))
        .flatMap(({ owner }) =>
          database.all<Row>("SELECT * FROM ledger WHERE queue = ? AND owner = ?", this.queue, owner),
        )
        .map((row) => {
          database.run("UPDATE ledger SET owner = ? WHERE token = ?", this.#owner, row.token);
          return entryFrom(row);
        });
    });
  }

  intend(ticket: Ticket): Promise<void> {
    return this.enter(ticket, null);
  }

  markLaunch({ id, token }: Ticket, atMs: number): Promise<boolean> {
    const { database } = this.store;
    return this.store.write(() => {
      const { changes } = database.run(
        "UPDATE ledger SET launched_at_ms = ? WHERE token = ?",
        Math.floor(atMs),
        token,
      );
      if (changes === 0) throw new Error(`Rollout ${id} was claimed, but its intent was never recorded.`);
      return database.run("INSERT OR IGNORE INTO launches VALUES (?, ?)", this.queue, id).changes === 1;
    });
  }

  saveCause({ token }: Ticket, cause: Cause): Promise<void> {
    return this.#change("UPDATE ledger SET cause = ifnull(cause, ?) WHERE token = ?", cause, token);
  }

  saveReport({ token }: Ticket, report: Report): Promise<void> {
    return this.#change(
      "UPDATE ledger SET report = ifnull(report, ?) WHERE token = ?",
      JSON.stringify(report),
      token,
    );
  }

  settle({ token }: Ticket): Promise<void> {
    return this.#change("DELETE FROM ledger WHERE token = ?", token);
  }

  protected enter({ id, token }: Ticket, launchedAtMs: number | null): Promise<void> {
    const sql = "INSERT INTO ledger (token, queue, id, owner, launched_at_ms) VALUES (?, ?, ?, ?, ?)";
    return this.#change(sql, token, this.queue, id, this.#owner, launchedAtMs);
  }

  #change(sql: string, ...parameters: unknown[]): Promise<void> {
    return this.store.write(() => void this.store.database.run(sql, ...parameters));
  }
}

function entryFrom({ id, token, launched_at_ms, cause, report }: Row): LedgerEntry {
  if (report !== null) return { id, token, phase: "ended", report: JSON.parse(report) };
  if (launched_at_ms !== null) return { id, token, phase: "launched", launchedAtMs: launched_at_ms, cause };
  return { id, token, phase: "intended" };
}

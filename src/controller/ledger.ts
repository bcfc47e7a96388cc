import type { LedgerRow } from "../store/ledger.js";
import type { Store } from "../store/store.js";
import type { Cause } from "../tree/outcome.js";
import type { FullReport, Ledger, LedgerEntry, Ticket } from "./ports.js";

/** The ledger of one controller of one queue, in a state folder that others may share. */
export class StoreLedger implements Ledger {
  /** A lock that lasts until the store closes or this process dies. It marks the entries as looked after. */
  readonly #owner: string;

  constructor(
    private readonly store: Store,
    private readonly queue: string,
  ) {
    // The first free number, so that lock files do not pile up over restarts.
    let number = 0;
    while (!store.locks.hold(`controller ${number} of ${queue}`)) number++;
    this.#owner = `controller ${number} of ${queue}`;
  }

  recover(): Promise<LedgerEntry[]> {
    const { ledger, locks } = this.store;
    return this.store.write(() => {
      for (const owner of ledger.owners(this.queue))
        if (owner !== this.#owner && !locks.isHeld(owner)) ledger.transfer(this.queue, owner, this.#owner);
      return ledger.ownedBy(this.queue, this.#owner).map(entryFrom);
    });
  }

  intend(ticket: Ticket): Promise<void> {
    return this.enter(ticket, null);
  }

  markLaunch({ id, token }: Ticket, atMs: number): Promise<boolean> {
    const { ledger } = this.store;
    return this.store.write(() => {
      if (!ledger.setLaunched(token, atMs))
        throw new Error(`Rollout ${id} was claimed, but its intent was never recorded.`);
      return ledger.addToHistory(this.queue, id);
    });
  }

  saveCause({ token }: Ticket, cause: Cause): Promise<void> {
    return this.store.write(() => this.store.ledger.setCause(token, cause));
  }

  saveReport({ token }: Ticket, report: FullReport): Promise<void> {
    return this.store.write(() => this.store.ledger.setReport(token, JSON.stringify(report)));
  }

  settle({ token }: Ticket): Promise<void> {
    return this.store.write(() => this.store.ledger.remove(token));
  }

  protected enter(ticket: Ticket, launchedAtMs: number | null): Promise<void> {
    return this.store.write(() => this.store.ledger.enter(this.queue, this.#owner, ticket, launchedAtMs));
  }
}

function entryFrom({ id, token, launched_at_ms, cause, report }: LedgerRow): LedgerEntry {
  if (report !== null) return { id, token, phase: "ended", report: JSON.parse(report) };
  if (launched_at_ms !== null) return { id, token, phase: "launched", launchedAtMs: launched_at_ms, cause };
  return { id, token, phase: "intended" };
}

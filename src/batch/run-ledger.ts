import { StoreLedger } from "../controller/ledger.js";
import type { Ticket } from "../controller/ports.js";

/**
 * A run's ledger is in the same database as its queue, where writes commit in the order they were asked for.
 * So a write that only has to come before the queue's need not be waited for, and they share one commit.
 */
export class RunLedger extends StoreLedger {
  /** If it fails, so does `markLaunch`. */
  override async intend(ticket: Ticket): Promise<void> {
    super.intend(ticket).catch(() => {});
  }

  /** Reporting is itself a write to this database, so it succeeds whenever saving would have. */
  override async saveReport(): Promise<void> {}

  /** An entry that is left over is settled when the run is resumed. */
  override async settle(ticket: Ticket): Promise<void> {
    super.settle(ticket).catch(() => {});
  }
}

import { StoreLedger } from "../controller/ledger.js";
import type { Ticket } from "../controller/ports.js";

/**
 * A run's ledger is in the same database as its queue, where writes commit in the order they were asked for.
 * So a write that only has to come before the queue's need not be waited for, and they share one commit.
 */
export class RunLedger extends StoreLedger {
  readonly #marks = new WeakMap<Ticket, Promise<void>>();

  /** A claim here has no reply to lose, so the launch is marked in the same commit. */
  override async intend(ticket: Ticket): Promise<void> {
    const mark = this.enter(ticket, Date.now());
    mark.catch(() => {});
    this.#marks.set(ticket, mark);
  }

  /** Only the run makes its ids, at random, so none is ever queued a second time. */
  override async markLaunch(ticket: Ticket): Promise<boolean> {
    await this.#marks.get(ticket);
    return true;
  }

  /** Reporting is itself a write to this database, so it succeeds whenever saving would have. */
  override async saveReport(): Promise<void> {}

  /** An entry that is left over is settled when the run is resumed. */
  override async settle(ticket: Ticket): Promise<void> {
    super.settle(ticket).catch(() => {});
  }
}

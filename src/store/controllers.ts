import type { ControllerStatus } from "../rollout/claim.js";
import type { Database } from "./database.js";
import type { Seconds } from "./rows.js";

const FORGET_AFTER_SECONDS = 86_400;

/** The controllers that the gateway has heard from in the last day. */
export class Controllers {
  constructor(
    private readonly database: Database,
    private readonly now: Seconds,
  ) {}

  heardFrom({ id, host, runner, slots, running }: Omit<ControllerStatus, "last_contact">): void {
    const now = this.now();
    this.database.run(
      "INSERT OR REPLACE INTO controllers VALUES (?, ?, ?, ?, ?, ?)",
      id,
      host,
      runner,
      slots,
      running,
      now,
    );
    this.database.run("DELETE FROM controllers WHERE last_contact < ?", now - FORGET_AFTER_SECONDS);
  }

  all(): ControllerStatus[] {
    return this.database.all("SELECT * FROM controllers ORDER BY host, id");
  }
}

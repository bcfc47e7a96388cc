import { interruptedReport, type Report } from "../rollout/report.js";
import type { Clock } from "../scope/clock.js";
import { pause } from "../scope/deadline.js";
import { deferred } from "../scope/deferred.js";
import { messageOf } from "../scope/message.js";
import type { Scope } from "../scope/scope.js";
import { persist, retryDelayMs } from "./persist.js";
import type { Claim, Ledger, LedgerEntry, PastLaunch, Queue, Runner, Ticket, Work } from "./ports.js";
import { CLEANUP_MESSAGE, infrastructureFault, SHUTDOWN_MESSAGE } from "./reports.js";

/** Most rollouts have their whole report by then, which spares a write. */
const CAUSE_SAVE_MS = 10;
const REUSED_ID_MESSAGE =
  "this rollout id was launched before, then deleted and created again; give each rollout a new id";

export interface Observer {
  /** The report has been acknowledged. */
  onReported?(id: string, report: Report): void;
  /** Something failed and is being retried. */
  onTrouble?(message: string, rolloutId?: string): void;
}

/** What every life of one controller shares. */
export interface Surroundings {
  readonly queue: Queue;
  readonly ledger: Ledger;
  readonly runner: Runner;
  readonly observer: Observer;
  readonly clock: Clock;
  readonly works: Scope<Work>;
  /** Nothing new may be claimed or launched. */
  readonly stopping: AbortSignal;
  /** Nothing more may be retried. */
  readonly closed: AbortSignal;
  halt(error: unknown): void;
}

/**
 * One ticket, from intent to history. Each step is in the ledger before its effect, so a crash or a
 * rejection at any point leaves an entry from which `resume` carries on.
 */
export class Life {
  readonly #around: Surroundings;
  readonly #ticket: Ticket;
  readonly #isWon = deferred<boolean>();

  constructor(around: Surroundings, { id, token }: Ticket) {
    this.#around = around;
    this.#ticket = { id, token };
  }

  /** Resolves once the claim of `begin` has been answered or given up. */
  get isWon(): Promise<boolean> {
    return this.#isWon.promise;
  }

  async begin(): Promise<void> {
    try {
      await this.#around.ledger.intend(this.#ticket);
      await this.#claim();
    } finally {
      this.#isWon.resolve(false);
    }
  }

  resume(entry: LedgerEntry): Promise<void> {
    switch (entry.phase) {
      case "intended":
        return this.#claim();
      case "launched":
        return this.#recover(entry);
      case "ended":
        return this.#reportAgain(entry.report);
    }
  }

  async #claim(): Promise<void> {
    const { queue, ledger, runner, clock, stopping } = this.#around;
    const ticket = this.#ticket;
    stopping.throwIfAborted();
    const claim = await this.#persist("claim", () => queue.claim(ticket), stopping);
    if (!claim) return ledger.settle(ticket);

    const launchedAtMs = claim.inheritedAtMs ?? clock.now();
    const isFirstLaunch = await ledger.markLaunch(ticket, launchedAtMs);
    this.#isWon.resolve(true);
    if (claim.inheritedAtMs !== undefined) return this.#adopt(claim, { launchedAtMs, cause: null });
    // The claim was won, so the offer was not stale: the id really is queued a second time.
    if (!isFirstLaunch) return this.#refuse(infrastructureFault(REUSED_ID_MESSAGE));
    if (stopping.aborted) return this.#refuse(interruptedReport(SHUTDOWN_MESSAGE, "shutdown", true));
    return this.#follow(runner.launch(ticket, claim));
  }

  async #recover(past: PastLaunch): Promise<void> {
    const { queue, ledger, stopping } = this.#around;
    const held = await this.#persist("read", () => queue.held(this.#ticket), stopping);
    if (held === "handed-over") return ledger.settle(this.#ticket);
    return this.#adopt(held === "ended" ? undefined : held, past);
  }

  #adopt(claim: Claim | undefined, past: PastLaunch): Promise<void> {
    this.#around.stopping.throwIfAborted();
    return this.#follow(this.#around.runner.recover(this.#ticket, claim, past));
  }

  async #follow(work: Work): Promise<void> {
    const { queue, ledger, works, clock, halt } = this.#around;
    const ticket = this.#ticket;
    let phase: "running" | "handed-over" | "ended" = "running" as const;
    works.add(work);
    const endWatch = queue.watch(ticket, (reason) => {
      if (reason === "handed-over" && work.letGo) {
        phase = reason;
        work.letGo();
      } else {
        // A stop that fails shows in the report, and is retried below.
        works.release(work, { cause: "cancelled" }).catch(() => {});
      }
    });
    let cancelSave = (): void => {};
    void work.decided.then((cause) => {
      if (phase === "running")
        cancelSave = clock.after(CAUSE_SAVE_MS, () => ledger.saveCause(ticket, cause).catch(halt));
    });

    const report = await work.finished;
    const isLeftForRestart = report === undefined && phase === "running";
    phase = "ended";
    cancelSave();
    endWatch();
    const [, isConfirmed] = await Promise.all([report && this.#saveAndReport(report), this.#cleanUp(work)]);
    if (isConfirmed && report?.outcome && report.error?.endsWith(CLEANUP_MESSAGE)) {
      // The rollout has ended, so of this the queue takes only that nothing is left after all.
      const confirmation = { ...report, outcome: { ...report.outcome, clean: true } };
      await this.#persist(
        "confirm the cleanup of",
        () => queue.report(ticket, confirmation),
        this.#around.closed,
      );
    }
    if (!isLeftForRestart) await ledger.settle(ticket);
  }

  async #refuse(report: Report): Promise<void> {
    await this.#saveAndReport(report);
    await this.#around.ledger.settle(this.#ticket);
  }

  async #reportAgain(report: Report): Promise<void> {
    const { runner, works, ledger, stopping } = this.#around;
    await this.#report(report);
    if (report.outcome?.clean === false) {
      stopping.throwIfAborted();
      const remains = runner.recover(this.#ticket, undefined, {
        launchedAtMs: 0,
        cause: report.outcome.cause,
      });
      works.add(remains);
      await remains.finished;
      await this.#cleanUp(remains);
    }
    await ledger.settle(this.#ticket);
  }

  async #saveAndReport(report: Report): Promise<void> {
    // Saved before it is sent: a restart must repeat this outcome, not call the rollout lost. If the disk
    // refuses, sending it is the one way left to keep it.
    await this.#around.ledger.saveReport(this.#ticket, report).catch(this.#around.halt);
    await this.#report(report);
  }

  async #report(report: Report): Promise<void> {
    const { queue, observer, closed } = this.#around;
    await this.#persist("report", () => queue.report(this.#ticket, report), closed);
    observer.onReported?.(this.#ticket.id, report);
  }

  /** Holds the slot until nothing is left of the work. False if that can never be confirmed. */
  async #cleanUp(work: Work): Promise<boolean> {
    const { works, observer, closed, clock } = this.#around;
    for (let failures = 1; ; failures++) {
      try {
        await works.release(work, { force: failures > 1 });
        return true;
      } catch (error) {
        const reason = messageOf(error);
        if (failures === 1)
          observer.onTrouble?.(
            `Cleanup of rollout ${this.#ticket.id} is not confirmed: ${reason}`,
            this.#ticket.id,
          );
        // It stays owned, so shutdown still fails for it, but no retry can ever free the slot.
        if (isBeyondRetry(error)) return false;
      }
      await pause(retryDelayMs(failures), closed, clock);
      closed.throwIfAborted();
    }
  }

  #persist<T>(verb: string, call: () => Promise<T>, until: AbortSignal): Promise<T> {
    return persist(`${verb} rollout ${this.#ticket.id}`, call, until, this.#around, this.#ticket.id);
  }
}

function isBeyondRetry(error: unknown): boolean {
  if (error instanceof AggregateError) return error.errors.every(isBeyondRetry);
  return error instanceof Error && "retryable" in error && error.retryable === false;
}

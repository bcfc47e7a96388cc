import { isWorthKeeping } from "../recipe/keeping.js";
import type { ReportAnswer } from "../schemas/claim.js";
import type { Clock } from "../scope/clock.js";
import { pause } from "../scope/deadline.js";
import { deferred } from "../scope/deferred.js";
import { messageOf } from "../scope/message.js";
import type { Scope } from "../scope/scope.js";
import { type ControllerReport, unobserved } from "../scoring/evidence.js";
import { SHUTDOWN_MESSAGE } from "../scoring/report.js";
import type {
  Claim,
  FullReport,
  Ledger,
  LedgerEntry,
  Observer,
  PastLaunch,
  Queue,
  Runner,
  Ticket,
  Work,
} from "./ports.js";
import { retry, retryDelayMs } from "./retry.js";

/** Most rollouts have their whole report by then, which spares a write. */
const CAUSE_SAVE_MS = 10;
const REUSED_ID_MESSAGE =
  "this rollout id was launched before, then deleted and created again; give each rollout a new id";

/** What every launch of one controller shares. */
export interface Dependencies {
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
export class Launch {
  readonly #dependencies: Dependencies;
  readonly #ticket: Ticket;
  readonly #isWon = deferred<boolean>();

  constructor(dependencies: Dependencies, { id, token }: Ticket) {
    this.#dependencies = dependencies;
    this.#ticket = { id, token };
  }

  /** Resolves once the claim of `begin` has been answered or given up. */
  get isWon(): Promise<boolean> {
    return this.#isWon.promise;
  }

  async begin(): Promise<void> {
    try {
      await this.#dependencies.ledger.intend(this.#ticket);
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
    const { queue, ledger, runner, clock, stopping } = this.#dependencies;
    const ticket = this.#ticket;
    stopping.throwIfAborted();
    const claim = await this.#retry("claim", () => queue.claim(ticket), stopping);
    if (!claim) return ledger.settle(ticket);

    const launchedAtMs = claim.inheritedAtMs ?? clock.now();
    const isFirstLaunch = await ledger.markLaunch(ticket, launchedAtMs);
    this.#isWon.resolve(true);
    if (claim.inheritedAtMs !== undefined) return this.#adopt(claim, { launchedAtMs, cause: null });
    // The claim was won, so the offer was not stale: the id really is queued a second time.
    if (!isFirstLaunch) return this.#refuse(unobserved("id_reused", REUSED_ID_MESSAGE));
    if (stopping.aborted) return this.#refuse(unobserved("shutdown", SHUTDOWN_MESSAGE, "shutdown"));
    return this.#follow(runner.launch(ticket, claim));
  }

  async #recover(past: PastLaunch): Promise<void> {
    const { queue, ledger, stopping } = this.#dependencies;
    const held = await this.#retry("read", () => queue.held(this.#ticket), stopping);
    if (held === "handed-over") return ledger.settle(this.#ticket);
    return this.#adopt(typeof held === "string" ? undefined : held, past);
  }

  #adopt(claim: Claim | undefined, past: PastLaunch): Promise<void> {
    this.#dependencies.stopping.throwIfAborted();
    return this.#follow(this.#dependencies.runner.recover(this.#ticket, claim, past));
  }

  async #follow(work: Work): Promise<void> {
    const { queue, ledger, works, clock, halt } = this.#dependencies;
    const ticket = this.#ticket;
    let phase: "running" | "handed-over" | "ended" = "running" as const;
    works.add(work);
    const endWatch = queue.watch(ticket, (reason) => {
      if (reason === "capped") {
        work.cap?.();
      } else if (reason === "handed-over" && work.letGo) {
        phase = reason;
        work.letGo();
      } else {
        // Work that can outlive its controller would take a shutdown as leave to run on.
        const cause = reason === "stopped" && !work.letGo ? "shutdown" : "cancelled";
        // A stop that fails shows in the report, and is retried below.
        works.release(work, { cause }).catch(() => {});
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
    const [verdict, isConfirmed] = await Promise.all([report && this.#report(report), this.#cleanUp(work)]);
    if (report && isWorkdirUnwanted(report, verdict)) await work.dropWorkdir?.();
    if (isConfirmed && report?.outcome && !report.is_clean) {
      // The rollout has ended, so of this the queue takes only that nothing is left after all.
      const confirmation = { ...report, outcome: { ...report.outcome, clean: true } };
      await this.#retry(
        "confirm the cleanup of",
        () => queue.report(ticket, confirmation),
        this.#dependencies.closed,
      );
    }
    if (!isLeftForRestart) await ledger.settle(ticket);
  }

  async #refuse(report: ControllerReport): Promise<void> {
    await this.#report(report);
    await this.#dependencies.ledger.settle(this.#ticket);
  }

  async #reportAgain(report: FullReport): Promise<void> {
    const { runner, works, ledger, stopping } = this.#dependencies;
    const verdict = await this.#report(report, true);
    if (report.outcome?.clean === false || isWorkdirUnwanted(report, verdict)) {
      stopping.throwIfAborted();
      const remains = runner.recover(this.#ticket, undefined, {
        launchedAtMs: 0,
        cause: report.outcome?.cause ?? null,
      });
      works.add(remains);
      await remains.finished;
      await this.#cleanUp(remains);
    }
    await ledger.settle(this.#ticket);
  }

  async #report(report: FullReport, isSaved = false): Promise<ReportAnswer["verdict"]> {
    const { queue, ledger, observer, closed, halt } = this.#dependencies;
    const ticket = this.#ticket;
    const send = async (): Promise<ReportAnswer["verdict"]> => {
      // Asked for each try, since the one that failed may have been the first sign of an outage.
      const outage = await queue.outageOf?.(ticket);
      const full = outage ? { ...report, outage } : report;
      // Saved before it is sent: a restart must repeat this outcome, not call the rollout lost. If the disk
      // refuses, sending it is the one way left to keep it.
      if (outage || !isSaved) await ledger.saveReport(ticket, full).catch(halt);
      isSaved = true;
      return queue.report(ticket, full);
    };
    const verdict = await this.#retry("report", send, closed);
    observer.onReported?.(ticket.id, report, verdict);
    return verdict;
  }

  /** Holds the slot until nothing is left of the work. False if that can never be confirmed. */
  async #cleanUp(work: Work): Promise<boolean> {
    const { works, observer, closed, clock } = this.#dependencies;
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

  #retry<T>(verb: string, call: () => Promise<T>, until: AbortSignal): Promise<T> {
    return retry(`${verb} rollout ${this.#ticket.id}`, call, until, this.#dependencies, this.#ticket.id);
  }
}

const isWorkdirUnwanted = (report: ControllerReport, verdict: ReportAnswer["verdict"]): boolean =>
  "held_workdir" in report && !(verdict && isWorthKeeping(verdict));

function isBeyondRetry(error: unknown): boolean {
  if (error instanceof AggregateError) return error.errors.every(isBeyondRetry);
  return error instanceof Error && "retryable" in error && error.retryable === false;
}

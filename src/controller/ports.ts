import type { Ahead, CallTrouble, ReportAnswer } from "../schemas/claim.js";
import type { Rollout } from "../schemas/rollout.js";
import type { Assignment } from "../schemas/run.js";
import type { StepPage } from "../schemas/steps.js";
import type { Stoppable } from "../scope/stoppable.js";
import type { CallEvidence } from "../scoring/calls.js";
import type { ControllerReport, Evidence } from "../scoring/evidence.js";
import type { Cause } from "../tree/outcome.js";

/** One controller's bid for one rollout. The token is random, and is used for nothing else. */
export interface Ticket {
  readonly id: string;
  readonly token: string;
}

/** What a ticket won. */
export interface Claim {
  readonly rollout: Rollout;
  /** Present if it belongs to a run. */
  readonly assignment?: Assignment;
  /** Its model calls so far, if the queue can tell. */
  calls?(): Promise<CallEvidence>;
  /** The same as a conversation, a page at a time. */
  steps?(offset: number): Promise<StepPage>;
  /** The key that the agent is given, if there is a gateway. */
  readonly agentKey?: string;
  /** Set when another controller claimed it first, at this time, and then fell silent. */
  readonly inheritedAtMs?: number;
  /** Puts something on record while the rollout runs. It is not retried. */
  annotate?(annotation: Annotation): Promise<void>;
}

/** Why a rollout is waiting, with null once it no longer is; that its Job exists, for whoever adopts it; or its stage. */
export type Annotation = { note: string | null } | { jobName: string } | { stage: string };

/** What a rollout met on its way to the gateway, which only the controller that ran it has seen. */
export interface Outage {
  /** When the gateway was last out of reach, for an agent that calls it directly. */
  awayAtMs?: number;
  callTrouble?: CallTrouble;
}

/** The outage is saved with the report, since a restart that sent the report alone could turn a lost call into a 0. */
export type FullReport = ControllerReport & { outage?: Outage };

/** A queue throws this when asking again may help. Any other error halts the controller. */
export class QueueUnavailableError extends Error {
  override readonly name = "QueueUnavailableError";
}

/** Where rollouts wait. Any answer may be lost, late or stale, so every call can be repeated. */
export interface Queue {
  /** Waits for work, and names up to `count` rollouts that seemed free. May name none. */
  offers(count: number, signal: AbortSignal, ahead?: Ahead): Promise<string[]>;
  /** What a claim would win, without making it. Undefined if the rollout is no longer queued. */
  preview?(id: string): Promise<Claim | undefined>;
  /** Wins for one token only, and wins again for that token while the rollout runs. */
  claim(ticket: Ticket): Promise<Claim | undefined>;
  /** The claim that the ticket still holds, without making one, or why it holds none. */
  held(ticket: Ticket): Promise<Claim | Revocation>;
  /** Calls back once the ticket is seen to hold no claim, however long ago, and once for a cap. Returns what ends the watch. */
  watch(ticket: Ticket, onRevoked: (reason: Revocation) => void): () => void;
  /** Of a rollout that has ended. Undefined if it has met none. */
  outageOf?(ticket: Ticket): Promise<Outage | undefined>;
  /** Resolves once the report is accepted, or the rollout proves to be gone or finished. */
  report(ticket: Ticket, report: FullReport): Promise<ReportAnswer["verdict"]>;
}

/**
 * `ended` is cancelled, deleted or finished, and `stopped` is its whole run. One that was `handed-over` runs on
 * under another controller. For `capped` only the agent is stopped.
 */
export type Revocation = "ended" | "stopped" | "handed-over" | "capped";

export const revocationFor = (reason: string): Revocation =>
  reason === "stopped" || reason === "capped" ? reason : reason === "taken" ? "handed-over" : "ended";

/** A launch that a controller made and did not live to see through. */
export interface PastLaunch {
  readonly launchedAtMs: number;
  /** The first cause, if one was saved. */
  readonly cause: Cause | null;
}

/** A ticket that is not yet settled. */
export type LedgerEntry = Ticket &
  ({ phase: "intended" } | ({ phase: "launched" } & PastLaunch) | { phase: "ended"; report: FullReport });

/** A controller's own durable record. Each write has survived a crash by the time it resolves. */
export interface Ledger {
  /** Takes over the entries of controllers that are no longer alive. */
  recover(): Promise<LedgerEntry[]>;
  intend(ticket: Ticket): Promise<void>;
  /** False if this id was ever launched before. */
  markLaunch(ticket: Ticket, atMs: number): Promise<boolean>;
  saveCause(ticket: Ticket, cause: Cause): Promise<void>;
  saveReport(ticket: Ticket, report: FullReport): Promise<void>;
  /** Drops the entry. The id's launch stays in the history. */
  settle(ticket: Ticket): Promise<void>;
}

/** One rollout in progress. `stop` resolves only when nothing of it is left, or it has been let go. */
export interface Work extends Stoppable {
  /** The first cause, as soon as it is fixed. It may never be. */
  readonly decided: Promise<Cause>;
  /** Never rejects. Undefined means that it was let go, and runs on for a later controller to recover. */
  readonly finished: Promise<Evidence | undefined>;
  /** Stops the agent alone, which has reached a cap. */
  cap?(): void;
  /** Removes the work folder that its report held for the verdict. It never rejects. */
  dropWorkdir?(): Promise<void>;
  /** Stops following work that can outlive its controller. Other work has no such method. */
  letGo?(): void;
}

/** Fetches what rollouts need, such as images, before they have slots. */
export interface Preparer {
  /** It never rejects: the launch meets the same failure. What it fetched is kept until the signal aborts. */
  prepare(claim: Claim, signal: AbortSignal): Promise<void>;
  /** For people. */
  progress(): string | null;
}

/** Starts work. Neither method throws: a failure to start is the work's report. */
export interface Runner {
  preparer?: Preparer;
  /** Waits until it could start more, and says how many. Without this, only the slots limit claims. */
  room?(signal: AbortSignal): Promise<number>;
  launch(ticket: Ticket, claim: Claim): Work;
  /** Adopts what an earlier launch left, or reports it lost. Without a claim, only cleanup is wanted. */
  recover(ticket: Ticket, claim: Claim | undefined, past: PastLaunch): Work;
}

export interface Observer {
  /** The report has been acknowledged. */
  onReported?(id: string, report: ControllerReport, verdict: ReportAnswer["verdict"]): void;
  /** Something failed and is being retried. */
  onTrouble?(message: string, rolloutId?: string): void;
}

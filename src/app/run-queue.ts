import type { Annotation, Claim, Queue, Revocation, Ticket } from "../controller/ports.js";
import { BadInputError } from "../rollout/bad-input.js";
import { isBudgetSpent } from "../rollout/model.js";
import type { Report } from "../rollout/report.js";
import type { State } from "../rollout/states.js";
import { deferred } from "../scope/deferred.js";
import { enqueueRetry, isWorthRepeating } from "./enqueue.js";
import { withActivity } from "./run-gateway.js";
import type { RunContext } from "./settings.js";

/** Cancellations come from other processes, and looking for them costs a read for each running rollout. */
const CANCELLATION_CHECK_MS = 100;

/** Why a run has nothing more to launch. */
export type RunEnding =
  | { kind: "complete" }
  | { kind: "given-up"; reason: string }
  | { kind: "interrupted" }
  | { kind: "broken"; error: unknown };

/** A run's own rollouts as its controller's queue. It also decides what is tried again, and when to give up. */
export class RunQueue implements Queue {
  readonly #context: RunContext;
  readonly #onFailure: (id: string, report: Report) => void;
  readonly #ending = deferred<RunEnding>();
  readonly #watched = new Map<Ticket, (reason: Revocation) => void>();
  /** Tokens claimed by this process. Any other was left by one that died. */
  readonly #ownTokens = new Set<string>();
  /** By the id of each retry that is queued or running. */
  readonly #retriesUsed = new Map<string, number>();
  readonly #unwatchStore: () => void;
  #onChange: (() => void) | undefined;
  #check: NodeJS.Timeout | undefined;
  #faultStreak = 0;
  #isOpen = true;

  constructor(context: RunContext, onFailure: (id: string, report: Report) => void) {
    this.#context = context;
    this.#onFailure = onFailure;
    this.#unwatchStore = context.store.watch(() => {
      this.#onChange?.();
      this.#check ??= setTimeout(() => this.#checkCancellations(), CANCELLATION_CHECK_MS);
    });
    this.#endIfIdle();
  }

  get ending(): Promise<RunEnding> {
    return this.#ending.promise;
  }

  /** Offers and retries nothing more. Only the first ending counts. */
  end(ending: RunEnding): void {
    this.#isOpen = false;
    this.#ending.resolve(ending);
  }

  close(): void {
    this.#unwatchStore();
    clearTimeout(this.#check);
  }

  async offers(count: number, signal: AbortSignal): Promise<string[]> {
    const { store, run, settings } = this.#context;
    const ids =
      this.#isOpen && !isBudgetSpent(store.events.modelTally(run.id), settings.model ?? {})
        ? store.rollouts.ids(["queuing"], count, run.id)
        : [];
    if (ids.length > 0 || signal.aborted) return ids;
    const changed = deferred();
    const wake = (): void => changed.resolve();
    this.#onChange = wake;
    signal.addEventListener("abort", wake);
    await changed.promise;
    signal.removeEventListener("abort", wake);
    return [];
  }

  claim({ id, token }: Ticket): Promise<Claim | undefined> {
    const { store } = this.#context;
    return store.write(() => {
      if (store.claims.claim(id, token) !== "claimed") return undefined;
      this.#ownTokens.add(token);
      return this.#claimOf(id, token);
    });
  }

  async held({ id, token }: Ticket): Promise<Claim | Revocation> {
    const head = this.#context.store.rollouts.head(id);
    return (head?.state === "running" && head.claim_token === token && this.#claimOf(id, token)) || "ended";
  }

  watch(ticket: Ticket, onRevoked: (reason: Revocation) => void): () => void {
    this.#watched.set(ticket, onRevoked);
    return () => void this.#watched.delete(ticket);
  }

  async report({ id, token }: Ticket, observed: Report): Promise<void> {
    const { store, settings, gateway } = this.#context;
    if (gateway) await gateway.proxy.settle(id);
    const report = gateway ? withActivity(observed, gateway.proxy.evidence(id), settings) : observed;
    const isOwn = this.#ownTokens.delete(token);
    const isNews = await store.write(() => {
      const wasCancelled = store.rollouts.head(id)?.is_cancelling === 1;
      if (store.claims.finish(id, token, report) !== "accepted") return false;
      const isNews = isOwn && this.#isOpen;
      if (isNews && !wasCancelled) this.#giveUpIfHopeless(report);
      if (!wasCancelled) this.#retryIfDue(id, report, isOwn);
      return isNews;
    });
    if (isNews && report.state === "failed" && this.#isOpen) this.#onFailure(id, report);
    this.#endIfIdle();
  }

  #claimOf(id: string, token: string): Claim | undefined {
    const { store } = this.#context;
    const rollout = store.rollouts.get(id);
    const annotate = (annotation: Annotation): Promise<void> =>
      store.write(() => {
        if ("note" in annotation) store.claims.note(id, token, annotation.note);
        else store.rollouts.patch(id, { k8s_job_name: annotation.jobName });
      });
    return rollout && { rollout, annotate };
  }

  #retryIfDue(id: string, { fault }: Report, isOwn: boolean): void {
    const { settings } = this.#context;
    // Repeating what an earlier process left unfinished is part of resuming, and uses up no retry.
    const used = (this.#retriesUsed.get(id) ?? 0) + Number(isOwn);
    this.#retriesUsed.delete(id);
    if (!this.#isOpen || used > settings.retries || !isWorthRepeating(fault, settings)) return;
    const retry = enqueueRetry(this.#context, id);
    if (retry !== undefined) this.#retriesUsed.set(retry, used);
  }

  #giveUpIfHopeless({ fault, error, details }: Report): void {
    const { subject, faultStreakMax } = this.#context.settings;
    this.#faultStreak = fault === "infrastructure" ? this.#faultStreak + 1 : 0;
    if (subject.isNeverStarting?.(details)) {
      const reason = error?.replace(/^local subprocess spawn failed: /, "");
      this.end({ kind: "broken", error: new BadInputError(reason) });
    } else if (faultStreakMax > 0 && this.#faultStreak >= faultStreakMax) {
      this.end({
        kind: "given-up",
        reason: `${faultStreakMax} infrastructure faults in a row (the last: ${error})`,
      });
    }
  }

  #checkCancellations(): void {
    this.#check = undefined;
    for (const [ticket, onRevoked] of this.#watched) {
      if (this.#context.store.claims.revoked([{ rollout_id: ticket.id, token: ticket.token }]).length === 0)
        continue;
      this.#watched.delete(ticket);
      onRevoked("ended");
    }
    this.#endIfIdle();
  }

  #endIfIdle(): void {
    const { store, run, settings } = this.#context;
    const hasAny = (state: State): boolean => store.rollouts.ids([state], 1, run.id).length > 0;
    if (this.#watched.size > 0 || hasAny("running")) return;
    if (!hasAny("queuing")) this.end({ kind: "complete" });
    else if (isBudgetSpent(store.events.modelTally(run.id), settings.model ?? {}))
      this.end({ kind: "given-up", reason: "its token budget is spent" });
  }
}

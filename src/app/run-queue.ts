import {
  type Annotation,
  type Claim,
  type Queue,
  type Revocation,
  revocationFor,
  type Ticket,
} from "../controller/ports.js";
import type { ModelProxy } from "../proxy/proxy.js";
import { StepPages } from "../results/steps.js";
import { assignmentOf, launchable } from "../runs/offers.js";
import { takeReport } from "../runs/reports.js";
import { stopOf } from "../runs/stopping.js";
import type { Ahead, ReportAnswer } from "../schemas/claim.js";
import { deferred } from "../scope/deferred.js";
import { NO_CALLS } from "../scoring/calls.js";
import type { ControllerReport } from "../scoring/evidence.js";
import type { Run } from "../store/runs.js";
import type { Store } from "../store/store.js";

/** Cancellations come from other processes, and looking for them costs a read for each running rollout. */
const REVOCATION_CHECK_MS = 100;
const OFFERS_READ_AT_ONCE = 64;

/** A run's own rollouts as its controller's queue: a gateway's part, with no HTTP between the two. */
export class RunQueue implements Queue {
  readonly #watched = new Map<Ticket, { onRevoked(reason: Revocation): void; is_capped: boolean }>();
  readonly #unwatchStore: () => void;
  /** They may have gone stale since they were read, which the claim finds out. */
  #upcoming: string[] = [];
  #onChange: (() => void) | undefined;
  #check: NodeJS.Timeout | undefined;

  constructor(
    private readonly store: Store,
    private readonly run: Run,
    private readonly proxy: ModelProxy | undefined,
  ) {
    this.#unwatchStore = store.watch(() => {
      this.#onChange?.();
      this.#check ??= setTimeout(() => this.#checkRevocations(), REVOCATION_CHECK_MS);
    });
  }

  close(): void {
    this.#unwatchStore();
    clearTimeout(this.#check);
  }

  async offers(count: number, signal: AbortSignal, ahead?: Ahead): Promise<string[]> {
    const { store } = this;
    if (ahead && ahead.note !== store.runs.get(this.run.id)?.fetching)
      await store.write(() => store.runs.setFetching(this.run.id, ahead.note));
    if (this.#upcoming.length < count) {
      const run = store.runs.get(this.run.id);
      this.#upcoming = run ? launchable(store, run, Math.max(count, OFFERS_READ_AT_ONCE)) : [];
    }
    const ids = this.#upcoming.splice(0, count);
    if (ids.length > 0 || ahead?.kept.length || signal.aborted) return ids;
    const changed = deferred();
    const wake = (): void => changed.resolve();
    this.#onChange = wake;
    signal.addEventListener("abort", wake);
    await changed.promise;
    signal.removeEventListener("abort", wake);
    return [];
  }

  async preview(id: string): Promise<Claim | undefined> {
    const rollout = this.store.rollouts.get(id);
    return rollout?.status.state === "queuing" ? { rollout, assignment: assignmentOf(this.run) } : undefined;
  }

  claim({ id, token }: Ticket): Promise<Claim | undefined> {
    const { store } = this;
    return store.write(() => {
      const run = store.runs.get(this.run.id);
      if (run && !stopOf(store, run) && store.claims.claim(id, token) === "claimed")
        return this.#claimOf(id, token);
      this.#upcoming = [];
      return undefined;
    });
  }

  async held({ id, token }: Ticket): Promise<Claim | Revocation> {
    const head = this.store.rollouts.head(id);
    return (head?.state === "running" && head.claim_token === token && this.#claimOf(id, token)) || "ended";
  }

  watch(ticket: Ticket, onRevoked: (reason: Revocation) => void): () => void {
    this.#watched.set(ticket, { onRevoked, is_capped: false });
    return () => void this.#watched.delete(ticket);
  }

  async report({ id, token }: Ticket, report: ControllerReport): Promise<ReportAnswer["verdict"]> {
    const { store, proxy } = this;
    if (proxy) await proxy.settle(id);
    return (await store.write(() => takeReport(store, id, token, report, proxy?.evidence(id) ?? NO_CALLS)))
      .verdict;
  }

  #claimOf(id: string, token: string): Claim | undefined {
    const { store, proxy } = this;
    const rollout = store.rollouts.get(id);
    const annotate = (annotation: Annotation): Promise<void> =>
      store.write(() => {
        if ("jobName" in annotation) store.rollouts.patch(id, { k8s_job_name: annotation.jobName });
        else if ("stage" in annotation) store.claims.noteStage(id, token, annotation.stage);
        else store.claims.note(id, token, annotation.note);
      });
    const calls = proxy && (async () => proxy.evidence(id));
    const pages = proxy && new StepPages(store);
    const steps = pages && ((offset: number) => pages.page(id, offset));
    return rollout && { rollout, assignment: assignmentOf(this.run), annotate, calls, steps };
  }

  #checkRevocations(): void {
    this.#check = undefined;
    for (const [ticket, watch] of this.#watched) {
      const [revoked] = this.store.claims.revoked([
        { rollout_id: ticket.id, token: ticket.token, is_capped: watch.is_capped },
      ]);
      if (!revoked) continue;
      if (revoked.reason === "capped") watch.is_capped = true;
      else this.#watched.delete(ticket);
      watch.onRevoked(revocationFor(revoked.reason));
    }
  }
}

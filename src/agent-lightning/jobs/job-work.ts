import type { Claim, PastLaunch, Ticket, Work } from "../../controller/ports.js";
import { conditionOf, hasEnded } from "../../kubernetes/objects.js";
import { within } from "../../scope/deadline.js";
import { deferred } from "../../scope/deferred.js";
import type { StopCause, StopOptions } from "../../scope/stoppable.js";
import { UNWANTED } from "../../scope/unwanted.js";
import type { Evidence } from "../../scoring/evidence.js";
import type { Cause } from "../../tree/outcome.js";
import type { Cluster } from "./cluster.js";
import { createJob } from "./creation.js";
import {
  DISAPPEARED,
  type Ending,
  endingOf,
  hasStarted,
  infrastructureEnding,
  isDecided,
  waitingReason,
} from "./job-ending.js";
import { JobNotes } from "./job-notes.js";
import { evidenceOf, readLogTail } from "./job-report.js";
import { JobView } from "./job-view.js";
import { jobNameOf, rolloutLabelOf } from "./manifest.js";

const POD_GRACE_SECONDS_DEFAULT = 30;
/** How long past a pod's grace period its node may take to say that it has stopped. */
const CONFIRMATION_MS = 10_000;

const unstarted = (error: string): Ending => infrastructureEnding("spawn-failed", "agent_not_started", error);

/** One rollout as one Job: created or adopted, followed to its end, and deleted if it is cut short. */
export class JobWork implements Work {
  readonly finished: Promise<Evidence | undefined>;
  readonly #cluster: Cluster;
  readonly #ticket: Ticket;
  readonly #claim: Claim | undefined;
  readonly #view: JobView;
  readonly #notes: JobNotes;
  readonly #unfollow: () => void;
  readonly #decided = deferred<Cause>();
  /** Aborts when the rollout is stopped or let go. */
  readonly #interrupted = new AbortController();
  /** Aborts when nothing more is to be done about the Job. */
  readonly #released = new AbortController();
  #stopCause: StopCause = "cancelled";
  #isForced = false;
  /** A Job may exist that has not been seen. */
  #isInDoubt: boolean;

  constructor(cluster: Cluster, ticket: Ticket, claim: Claim | undefined, past?: PastLaunch) {
    this.#cluster = cluster;
    this.#ticket = ticket;
    this.#claim = claim;
    this.#notes = new JobNotes(claim);
    this.#isInDoubt = past !== undefined;
    const ownership = claim ? { label: rolloutLabelOf(claim.rollout) } : { token: ticket.token };
    this.#view = new JobView(cluster.api, jobNameOf(ticket.id), ownership, this.#released.signal);
    this.#unfollow = cluster.watches.follow(this.#view.name, this.#view);
    const letGo = new Promise<undefined>((resolve) => {
      this.#released.signal.addEventListener("abort", () => resolve(undefined));
    });
    this.finished = Promise.race([this.#run(past), letGo]);
  }

  get decided(): Promise<Cause> {
    return this.#decided.promise;
  }

  cap(): void {
    // A failure shows in the report.
    if (!this.#interrupted.signal.aborted) this.stop({ cause: "capped" }).catch(() => {});
  }

  letGo(): void {
    this.#released.abort(UNWANTED);
    this.#interrupt();
    this.#unfollow();
    void this.#notes.end();
  }

  async stop({ cause = "cancelled", force = false }: StopOptions = {}): Promise<void> {
    if (this.#released.signal.aborted) return;
    // A Job that was cancelled before the shutdown must still go.
    if (cause === "shutdown" && this.#cluster.leavesJobs && !this.#interrupted.signal.aborted)
      return this.letGo();
    if (!this.#interrupted.signal.aborted) this.#stopCause = cause;
    this.#isForced ||= force;
    this.#interrupt();
    if (force) this.#view.delete(true).catch(() => {});
    const report = await this.finished;
    if (report?.outcome?.clean === false && !(await this.#remove())) {
      throw new Error(`Job ${this.#view.name} or its pod is still there`);
    }
    this.letGo();
  }

  #interrupt(): void {
    this.#interrupted.abort(UNWANTED);
    this.#view.wake();
  }

  async #run(past: PastLaunch | undefined): Promise<Evidence | undefined> {
    const view = this.#view;
    const refusal = await this.#cluster.admission.during(() => this.#establish(past));
    const ending = refusal ?? (await this.#follow(past));
    if (this.#released.signal.aborted) return undefined;
    this.#decided.resolve(ending.cause);

    // A trainer reads no output, so its successes are spared the request.
    const isLogWanted = ending.infrastructure_fault ?? ending.failure ?? this.#claim?.assignment;
    const log = isLogWanted ? await readLogTail(this.#cluster.api, view.pod) : "";
    // A Job that ended by itself is left for its TTL, so that it can be looked at.
    const isOver =
      !view.hasLivePods && (conditionOf(view.job, "Complete") ?? conditionOf(view.job, "Failed"));
    const isClean = Boolean(isOver) || (await this.#awaitEnd()) || (await this.#remove());
    await this.#notes.end();
    return evidenceOf(view, ending, log, isClean);
  }

  /** Finds or creates the Job. Returns an ending if there will be none to follow. */
  async #establish(past: PastLaunch | undefined): Promise<Ending | undefined> {
    const view = this.#view;
    const { signal } = this.#interrupted;
    if (past && !(await this.#look(signal))) return this.#stopped();
    if (!this.#claim) return this.#stopped();
    const wasCreated = this.#claim.rollout.status.k8s_job_name?.includes(view.name) && past !== undefined;
    if (!view.job && !wasCreated && !past?.cause) {
      try {
        await this.#create(this.#claim, past);
      } catch (error) {
        return unstarted(`Invalid Job spec: ${(error as Error).message}`);
      }
      if (!view.job && !signal.aborted) await this.#look(signal);
    }
    if (view.job) return void (wasCreated || this.#notes.setJobName(view.name));
    if (signal.aborted) return this.#stopped();
    return view.isNameTaken
      ? unstarted(`a Job called ${view.name} exists that this rollout did not make`)
      : DISAPPEARED;
  }

  async #create(claim: Claim, past: PastLaunch | undefined): Promise<void> {
    const { api, admission, ttlSeconds } = this.#cluster;
    const manifest = await this.#cluster.jobOf(this.#ticket, claim);
    const job = await createJob({
      api,
      admission,
      manifest,
      ttlSeconds,
      doubtSinceMs: past?.launchedAtMs,
      isSeen: () => this.#view.job !== undefined,
      signal: this.#interrupted.signal,
      onDoubt: () => {
        this.#isInDoubt = true;
      },
      onWaiting: (reason) => this.#note(reason),
    });
    if (job && !this.#view.job) this.#view.onJob(job, false);
  }

  async #look(until: AbortSignal): Promise<boolean> {
    const isRead = await this.#view.retry(() => this.#view.read(), until);
    if (isRead) this.#isInDoubt = false;
    return isRead;
  }

  async #follow(past: PastLaunch | undefined): Promise<Ending> {
    const view = this.#view;
    const { signal } = this.#interrupted;
    // The pod of a Job that ran out of time while nobody watched is gone, and with it the evidence.
    let hasRun = past !== undefined && !view.pod && isDecided(view) && !this.#notes.waiting;
    for (; !isDecided(view); await view.changed) {
      hasRun ||= hasStarted(view.pod);
      if (signal.aborted) return this.#stopped();
      // With no pod and no refusal, or a pod that is going, nothing says that the last reason has passed.
      if (view.pod ? !view.pod.metadata.deletionTimestamp : view.refusal) this.#note(waitingReason(view));
    }
    // The watch of pods may be behind that of Jobs.
    if (!view.pod || !hasEnded(view.pod)) await view.retry(() => view.readPods(), signal);
    return endingOf(view, this.#notes.waiting, hasRun || hasStarted(view.pod));
  }

  /** Waits for a Job that is failing to finish doing so. */
  async #awaitEnd(): Promise<boolean> {
    const view = this.#view;
    const isFailing = (): boolean =>
      conditionOf(view.job, "FailureTarget") !== undefined &&
      !view.isJobGone &&
      !this.#interrupted.signal.aborted;
    const isOver = (): boolean => conditionOf(view.job, "Failed") !== undefined && !view.hasLivePods;
    await this.#bounded(async (signal) => {
      while (isFailing() && !isOver() && !signal.aborted) await view.changed;
    });
    return isOver();
  }

  /** Deletes the Job and its pods, and says whether they were seen to go. */
  #remove(): Promise<boolean> {
    const view = this.#view;
    const isGone = (): boolean => (!view.job || view.isJobGone) && !view.hasLivePods;
    return this.#bounded(async (signal) => {
      if (this.#isInDoubt) await this.#look(signal);
      if (!view.job && !view.hasLivePods) return;
      do {
        await view.retry(() => view.delete(this.#isForced), signal);
        while (!isGone() && !signal.aborted) await view.changed;
        // A pod may have been made that the watch has yet to tell of.
        await view.retry(() => view.readPods(), signal);
      } while (!isGone() && !signal.aborted);
    });
  }

  /** Says whether the work was done within the time that stopping the pod should take. */
  async #bounded(work: (signal: AbortSignal) => Promise<void>): Promise<boolean> {
    const grace =
      this.#view.job?.spec?.template?.spec?.terminationGracePeriodSeconds ?? POD_GRACE_SECONDS_DEFAULT;
    const late = new AbortController();
    const giveUp = (): void => {
      late.abort();
      this.#view.wake();
    };
    this.#released.signal.addEventListener("abort", giveUp);
    await within((this.#isForced ? 1 : grace) * 1000 + CONFIRMATION_MS, "Cleanup", work(late.signal)).catch(
      giveUp,
    );
    this.#released.signal.removeEventListener("abort", giveUp);
    return !late.signal.aborted;
  }

  #stopped(): Ending {
    return { cause: this.#stopCause };
  }

  #note(reason: string | undefined): void {
    if (this.#notes.setWaiting(reason) && reason)
      this.#cluster.onTrouble(`Rollout ${this.#ticket.id} is waiting: ${reason}`, this.#ticket.id);
  }
}

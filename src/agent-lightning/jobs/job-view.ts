import { retryDelayMs } from "../../controller/retry.js";
import { type Api, statusOf } from "../../kubernetes/api.js";
import { type ClusterEvent, hasEnded, type Job, type Pod } from "../../kubernetes/objects.js";
import { pause } from "../../scope/deadline.js";
import { deferred } from "../../scope/deferred.js";
import { CLAIM_ANNOTATION, ROLLOUT_LABEL } from "./manifest.js";
import type { Follower } from "./watches.js";

/** How to tell a rollout's own Job from another of the same name. Without the rollout, only its claim is left. */
export type Ownership = { label: string } | { token: string };

/** What is known of one rollout's Job and pod. It sees, and deletes, nothing that the rollout did not make. */
export class JobView implements Follower {
  /** As last seen, also after it is gone. */
  job: Job | undefined;
  pod: Pod | undefined;
  isJobGone = false;
  /** The name belongs to a Job of somebody else. */
  isNameTaken = false;
  /** By the uid of their Job, because an event can overtake the answer that names it. */
  readonly #refusals = new Map<string | undefined, string | undefined>();
  readonly #livePods = new Map<string, Pod>();
  readonly #deletedPods = new Set<string>();
  #changed = deferred();

  constructor(
    private readonly api: Api,
    readonly name: string,
    private readonly ownership: Ownership,
    /** Ends its retries. */
    private readonly signal: AbortSignal,
  ) {}

  get hasLivePods(): boolean {
    return this.#livePods.size > 0;
  }

  /** Resolves at the next change, or the next `wake`. */
  get changed(): Promise<void> {
    return this.#changed.promise;
  }

  /** Why its pod was last refused. */
  get refusal(): string | undefined {
    return this.job && this.#refusals.get(this.job.metadata.uid);
  }

  wake(): void {
    this.#changed.resolve();
    this.#changed = deferred();
  }

  onJob(job: Job, isDeleted: boolean): void {
    const { labels, annotations, uid } = job.metadata;
    const isOwn = this.job
      ? uid === this.job.metadata.uid
      : "label" in this.ownership
        ? labels?.[ROLLOUT_LABEL] === this.ownership.label
        : annotations?.[CLAIM_ANNOTATION] === this.ownership.token;
    this.isNameTaken = !isOwn && !isDeleted;
    // A read and the watch can overtake each other, and conditions only ever gather.
    const conditionsIn = (it: Job | undefined): number => it?.status?.conditions?.length ?? 0;
    if (isOwn && conditionsIn(job) >= conditionsIn(this.job)) this.job = job;
    if (isOwn ? isDeleted : this.job && !isDeleted) this.isJobGone = true;
    this.wake();
  }

  onPod(pod: Pod, isDeleted: boolean): void {
    const { labels, uid = "" } = pod.metadata;
    if (labels?.[ROLLOUT_LABEL] !== this.#label || this.#deletedPods.has(uid)) return;
    if (!this.pod || !hasEnded(this.pod) || hasEnded(pod)) this.pod = pod;
    if (isDeleted) this.#deletedPods.add(uid);
    if (isDeleted || hasEnded(this.pod)) this.#livePods.delete(uid);
    else this.#livePods.set(uid, pod);
    this.wake();
  }

  onEvent({ involvedObject, message }: ClusterEvent): void {
    this.#refusals.set(involvedObject.uid, message);
    this.wake();
  }

  onGap(): void {
    if (this.job) void this.retry(() => this.read());
  }

  /** Asks the server what there is now. */
  async read(): Promise<void> {
    const wasKnown = this.job !== undefined;
    const job = await this.api.find<Job>({ resource: "jobs", name: this.name });
    if (job) this.onJob(job, false);
    else if (wasKnown) this.isJobGone = true;
    await this.readPods();
    this.wake();
  }

  async readPods(): Promise<void> {
    if (this.#label === undefined) return;
    const known = [...this.#livePods.values()];
    const before = this.pod;
    const query = { labelSelector: `${ROLLOUT_LABEL}=${this.#label}` };
    const { items } = await this.api.json<{ items: Pod[] }>({ resource: "pods", query });
    // What the watch has told meanwhile may be newer, and it would not tell it again.
    for (const pod of items) if (this.pod === before || hasEnded(pod)) this.onPod(pod, false);
    for (const pod of known) {
      if (!items.some(({ metadata }) => metadata.uid === pod.metadata.uid)) this.onPod(pod, true);
    }
  }

  /** Asks for the Job and its pods to go. By uid, so that nothing which has since taken a name is touched. */
  async delete(isForced: boolean): Promise<void> {
    const remove = (
      resource: "jobs" | "pods",
      { metadata: { name, uid } }: Job | Pod,
      options: object,
    ): Promise<unknown> =>
      this.api
        .find({ method: "DELETE", resource, name, body: { preconditions: { uid }, ...options } })
        .catch((error) => {
          if (statusOf(error) !== 409) throw error;
        });
    // With the default policy the pod would be left running, and the Job would vanish before it.
    if (this.job && !this.isJobGone) await remove("jobs", this.job, { propagationPolicy: "Foreground" });
    // A grace period of 0 would drop the pod's record without waiting for its node, and so confirm nothing.
    for (const pod of this.#livePods.values())
      await remove("pods", pod, isForced ? { gracePeriodSeconds: 1 } : {});
  }

  /** Repeats a call until it works, and says whether it did before a signal aborted. */
  async retry(call: () => Promise<void>, until: AbortSignal = this.signal): Promise<boolean> {
    for (let failures = 1; ; failures++) {
      try {
        await call();
        return true;
      } catch {
        // The watches meet the same outage, and tell of it.
        await pause(retryDelayMs(failures), until);
        if (until.aborted || this.signal.aborted) return false;
      }
    }
  }

  get #label(): string | undefined {
    return "label" in this.ownership ? this.ownership.label : this.job?.metadata.labels?.[ROLLOUT_LABEL];
  }
}

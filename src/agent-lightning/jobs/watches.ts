import type { Api } from "../../kubernetes/api.js";
import { inform } from "../../kubernetes/informer.js";
import type { ClusterEvent, Job, Pod } from "../../kubernetes/objects.js";
import { ROLLOUT_LABEL } from "./manifest.js";

/** Hears of whatever bears one Job's name, which may include an earlier Job and its pods. */
export interface Follower {
  onJob(job: Job, isDeleted: boolean): void;
  onPod(pod: Pod, isDeleted: boolean): void;
  onEvent(event: ClusterEvent): void;
  /** A deletion may have gone unseen, so it should read what there is. */
  onGap(): void;
}

/** Three watches, however many Jobs there are. */
export class Watches {
  readonly #followers = new Map<string, Set<Follower>>();

  constructor(api: Api, onTrouble: (message: string) => void, signal: AbortSignal) {
    const selector = { labelSelector: ROLLOUT_LABEL };
    const jobs = this.#routed<Job>((job) => job.metadata.name, "onJob");
    const pods = this.#routed<Pod>((pod) => pod.metadata.labels?.["job-name"], "onPod");
    void inform(api, "jobs", selector, { ...jobs, onTrouble }, signal);
    void inform(api, "pods", selector, { ...pods, onTrouble }, signal);

    // A pod that is not admitted leaves no other trace.
    const refusals = { fieldSelector: "reason=FailedCreate,involvedObject.kind=Job" };
    const onChange = (event: ClusterEvent): void => {
      for (const follower of this.#followersOf(event.involvedObject.name)) follower.onEvent(event);
    };
    void inform(api, "events", refusals, { onChange, onTrouble }, signal);
  }

  /** Returns what ends it. */
  follow(jobName: string, follower: Follower): () => void {
    const followers = this.#followers.get(jobName) ?? new Set();
    this.#followers.set(jobName, followers.add(follower));
    return () => {
      if (followers.delete(follower) && followers.size === 0) this.#followers.delete(jobName);
    };
  }

  #followersOf(jobName = ""): Follower[] {
    return [...(this.#followers.get(jobName) ?? [])];
  }

  #routed<Item extends Job | Pod>(
    jobNameOf: (item: Item) => string | undefined,
    method: "onJob" | "onPod",
  ): { onChange(item: Item, isDeleted: boolean): void; onList(): () => void } {
    let unlisted = new Set<string | undefined>();
    return {
      onChange: (item, isDeleted) => {
        unlisted.delete(jobNameOf(item));
        for (const follower of this.#followersOf(jobNameOf(item)))
          follower[method](item as Job & Pod, isDeleted);
      },
      onList: () => {
        unlisted = new Set(this.#followers.keys());
        return () => {
          for (const name of unlisted) for (const follower of this.#followersOf(name)) follower.onGap();
          unlisted.clear();
        };
      },
    };
  }
}

// The sandboxes' pods in one namespace. However many there are, one watch tells of them all.
import { retryDelayMs } from "../../controller/retry.js";
import { type Api, ApiError, statusOf } from "../../kubernetes/api.js";
import { inform } from "../../kubernetes/informer.js";
import type { Pod } from "../../kubernetes/objects.js";
import { pause } from "../../scope/deadline.js";
import { LABELS } from "./manifest.js";
import { GONE, type PodState, stateOf } from "./pod-state.js";

const LISTED_MAX = 500;
const CREATIONS_AT_ONCE_MAX = 16;
/** Nothing tells when someone else's pod leaves a quota. */
const QUOTA_RETRY_MS = 2000;
const SELECTOR = {
  labelSelector: Object.entries(LABELS)
    .map((label) => label.join("="))
    .join(),
};

/** One pod, for as long as its sandboxes care. */
export class FollowedPod {
  /** For each sandbox in it. */
  states: PodState[];
  /** The API server has said so, and a list that lacks it therefore means that it is gone. */
  exists = false;
  mayExist = false;
  readonly #listeners = new Set<() => void>();

  constructor(
    readonly name: string,
    sandboxCount: number,
  ) {
    this.states = Array(sandboxCount).fill({ is: "waiting" });
  }

  /** The first sandbox's, once none is waiting. */
  get state(): PodState {
    return this.states.find(({ is }) => is === "waiting") ?? (this.states[0] as PodState);
  }

  set(news: PodState | Pod): void {
    this.states = this.states.map((old, index) => {
      const state = "is" in news ? news : stateOf(news, index);
      // The first reason stands, since deleting a pod that has ended does not change why it did.
      return old.is !== "over"
        ? state
        : { ...old, isEmpty: old.isEmpty || (state.is === "over" && state.isEmpty) };
    });
    for (const listener of this.#listeners) listener();
  }

  /** Resolves once the test holds of its state, or the time is up, or the signal aborts. */
  until(holds: (state: PodState) => boolean, timeoutMs?: number, signal?: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      const finish = (): void => {
        clearTimeout(timer);
        this.#listeners.delete(look);
        signal?.removeEventListener("abort", finish);
        resolve();
      };
      const look = (): void => void ((holds(this.state) || signal?.aborted) && finish());
      const timer = timeoutMs === undefined ? undefined : setTimeout(finish, timeoutMs);
      this.#listeners.add(look);
      signal?.addEventListener("abort", finish);
      look();
    });
  }
}

export class Pods {
  readonly #followed = new Map<string, FollowedPod>();
  #watch: AbortController | undefined;
  /** Creations that wait for their turn, in order. */
  readonly #queue = new Set<() => void>();
  #creating = 0;
  /** While the cluster refuses pods for now, one at a time is tried. */
  #refusal: { message: string; failures: number; retried: AbortController } | undefined;

  constructor(readonly api: Api) {}

  follow(name: string, sandboxCount = 1): FollowedPod {
    const pod = new FollowedPod(name, sandboxCount);
    this.#followed.set(name, pod);
    if (!this.#watch) this.#startWatch();
    return pod;
  }

  release(pod: FollowedPod): void {
    if (this.#followed.get(pod.name) === pod) this.#followed.delete(pod.name);
    if (this.#followed.size > 0) return;
    this.#watch?.abort();
    this.#watch = undefined;
  }

  /** Waits out a quota or an outage, until the signal aborts. It throws if the pod is refused for what it is. */
  async create(pod: FollowedPod, manifest: object, signal: AbortSignal): Promise<void> {
    while (!pod.exists) {
      await this.#turn(pod, signal);
      try {
        await this.api.json({ method: "POST", resource: "pods", body: manifest, signal });
        this.#refusal = undefined;
        pod.exists = pod.mayExist = true;
      } catch (error) {
        if (!(error instanceof ApiError)) throw error;
        // An earlier try was carried out, although its answer was lost.
        pod.exists ||= error.status === 409 && error.message.includes("already exists");
        pod.mayExist ||= pod.exists || error.mayHaveApplied;
        if (!pod.exists) await this.#waitOut(error, pod, signal);
      } finally {
        this.#creating--;
        this.#admit();
      }
    }
  }

  /** Resolves once it has no process left, or after `timeoutMs`. */
  async remove(pod: FollowedPod, timeoutMs: number): Promise<void> {
    const endsAt = performance.now() + timeoutMs;
    const isEmpty = (state: PodState): boolean => state.is === "over" && state.isEmpty;
    for (let failures = 1; pod.mayExist && performance.now() < endsAt; failures++) {
      try {
        const found = await this.api.find<Pod>({ method: "DELETE", resource: "pods", name: pod.name });
        // One that has no node yet is gone at once.
        pod.set(found?.spec?.nodeName ? found : GONE);
        pod.exists = true;
        await pod.until(isEmpty, endsAt - performance.now());
        break;
      } catch {
        await pause(retryDelayMs(failures));
      }
    }
    this.release(pod);
  }

  /** Those that ended because their owner was killed, and that no restart has come for. */
  async sweep(): Promise<void> {
    for (const name of await this.namesOf({ ...SELECTOR, fieldSelector: "status.phase=Succeeded" }))
      await this.api.find({ method: "DELETE", resource: "pods", name });
  }

  async namesOf(selector: Record<string, string>): Promise<string[]> {
    const query = { ...selector, limit: LISTED_MAX };
    const { items } = await this.api.json<{ items: Pod[] }>({ resource: "pods", query });
    return items.flatMap(({ metadata }) => metadata.name ?? []);
  }

  async #waitOut(error: ApiError, pod: FollowedPod, signal: AbortSignal): Promise<void> {
    const status = statusOf(error) ?? 500;
    const isQuota = status === 403 && /exceeded quota|status unknown for quota/.test(error.message);
    if (!isQuota && status < 500 && ![401, 409, 429].includes(status)) throw error;
    const message = error.message.replace(/^pods "[^"]*" is forbidden: /, "");
    const [failures, retried] = [(this.#refusal?.failures ?? 0) + 1, new AbortController()];
    const isNews = message !== this.#refusal?.message;
    this.#refusal = { message, failures, retried };
    for (const other of isNews ? this.#followed.values() : [pod])
      if (!other.exists) other.set({ is: "waiting", message });
    await pause(isQuota ? QUOTA_RETRY_MS : retryDelayMs(failures), AbortSignal.any([signal, retried.signal]));
  }

  #turn(pod: FollowedPod, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    if (this.#refusal) pod.set({ is: "waiting", message: this.#refusal.message });
    return new Promise((resolve, reject) => {
      const leave = (): void => {
        this.#queue.delete(go);
        reject(signal.reason);
      };
      const go = (): void => {
        signal.removeEventListener("abort", leave);
        resolve();
      };
      signal.addEventListener("abort", leave);
      this.#queue.add(go);
      this.#admit();
    });
  }

  #admit(): void {
    for (const go of this.#queue) {
      if (this.#creating >= (this.#refusal ? 1 : CREATIONS_AT_ONCE_MAX)) return;
      this.#queue.delete(go);
      this.#creating++;
      go();
    }
  }

  #startWatch(): void {
    this.#watch = new AbortController();
    const { signal } = this.#watch;
    let unlisted = new Set<FollowedPod>();
    const onChange = (item: Pod, isDeleted: boolean): void => {
      if (isDeleted) this.#refusal?.retried.abort();
      const pod = this.#followed.get(item.metadata.name ?? "");
      if (!pod || signal.aborted) return;
      unlisted.delete(pod);
      pod.exists = pod.mayExist = true;
      pod.set(item);
      if (isDeleted) pod.set(GONE);
    };
    const onList = (): (() => void) => {
      unlisted = new Set([...this.#followed.values()].filter(({ exists }) => exists));
      return () => {
        for (const pod of unlisted) pod.set(GONE);
      };
    };
    const onTrouble = (message: string): void => {
      for (const pod of this.#followed.values())
        if (pod.state.is === "waiting") pod.set({ is: "waiting", message });
    };
    void inform<Pod>(this.api, "pods", SELECTOR, { onChange, onList, onTrouble }, signal);
  }
}

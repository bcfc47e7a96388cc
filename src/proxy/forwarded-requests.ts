import type { GatewayWatch } from "../client/gateway-watch.js";
import type { ForwardedCalls } from "../controller/remote/queue.js";

/** What has become of one rollout's requests. */
export class ForwardedRequests implements ForwardedCalls {
  /** Digests of those that got no whole answer, and have not been sent again with success. */
  readonly lost = new Set<string>();
  hasResent = false;
  bytes = 0;
  #inFlight = 0;
  #heldMs = 0;
  #delayedMs = 0;

  constructor(
    private readonly watch: GatewayWatch,
    readonly patienceMs: number,
    readonly close: () => void,
  ) {}

  get heldMs(): number {
    this.count(0);
    return this.#heldMs;
  }

  get isWaiting(): boolean {
    return this.#inFlight > 0 && this.watch.delayMs > 0;
  }

  get trouble(): ForwardedCalls["trouble"] {
    return this.lost.size > 0 || this.isWaiting ? "lost" : this.hasResent ? "resent" : undefined;
  }

  count(inFlight: number): void {
    const { delayedMs } = this.watch;
    if (this.#inFlight > 0) this.#heldMs += Math.max(0, delayedMs - this.#delayedMs);
    this.#delayedMs = delayedMs;
    this.#inFlight += inFlight;
  }
}

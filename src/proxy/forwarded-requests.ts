import type { ServerResponse } from "node:http";
import type { GatewayWatch } from "../client/gateway-watch.js";
import type { ForwardedCalls } from "../controller/remote/queue.js";
import type { CallTrouble } from "../schemas/claim.js";

/** One rollout's way through the forwarder. */
interface Route {
  /** Tells the gateway that the agent has left a call. Resolves to whether the gateway has judged it. */
  giveUp(call: number, waitMs: number): Promise<boolean>;
  /** Resolves once the forwarder has accepted every connection that was made before. */
  acceptBacklog(): Promise<unknown>;
  close(): void;
}

/** What has become of one rollout's requests. */
export class ForwardedRequests implements ForwardedCalls {
  /** Digests of those that got no whole answer, and have not been sent again with success. */
  readonly lost = new Set<string>();
  hasResent = false;
  bytes = 0;
  /** How many there have been, which gives each its number. */
  count = 0;
  readonly #inFlight = new Map<Promise<void>, ServerResponse>();
  #heldMs = 0;
  #delayedMs = 0;

  constructor(
    private readonly watch: GatewayWatch,
    readonly patienceMs: number,
    readonly route: Route,
  ) {}

  get heldMs(): number {
    this.#addHeldTime();
    return this.#heldMs;
  }

  get isWaiting(): boolean {
    return this.#inFlight.size > 0 && this.watch.delayMs > 0;
  }

  async settle(): Promise<CallTrouble | undefined> {
    // A request that its agent gave up may still be in the backlog of connections.
    if (this.watch.delayMs > 0) await this.route.acceptBacklog();
    for (const outgoing of this.#inFlight.values()) if (!outgoing.writableEnded) outgoing.destroy();
    await Promise.allSettled(this.#inFlight.keys());
    return this.lost.size > 0 ? "lost" : this.hasResent ? "resent" : undefined;
  }

  close(): void {
    this.route.close();
  }

  /** Counts a request as in flight until it is `done`. */
  track(done: Promise<void>, outgoing: ServerResponse): Promise<void> {
    this.#addHeldTime();
    this.#inFlight.set(done, outgoing);
    return done.finally(() => {
      this.#addHeldTime();
      this.#inFlight.delete(done);
    });
  }

  #addHeldTime(): void {
    const { delayedMs } = this.watch;
    if (this.#inFlight.size > 0) this.#heldMs += Math.max(0, delayedMs - this.#delayedMs);
    this.#delayedMs = delayedMs;
  }
}

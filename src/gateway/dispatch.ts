import type { SyncAnswer, SyncRequest } from "../rollout/claim.js";
import { pause } from "../scope/deadline.js";
import type { Store } from "../store/store.js";

/** How long an offer is kept from other controllers, which would only lose the race to claim it. */
const OFFER_MS = 1000;
/** The store may commit thousands of times a second. A waiting controller looks no more often than this. */
const LOOK_GAP_MS = 4;
/** A look costs a read for each rollout that the controller holds, so one that holds many looks less often. */
const LOOK_GAP_MS_EACH = 0.2;

/** Pushes work and revocations to controllers, as the answer to a request that each keeps waiting. */
export class Dispatch {
  /** Oldest first. */
  readonly #offers = new Map<string, { controller: string; until: number }>();

  constructor(private readonly store: Store) {}

  async sync(request: SyncRequest, signal: AbortSignal): Promise<SyncAnswer> {
    const { store } = this;
    const deadline = performance.now() + request.wait_ms;
    await store.write(() => {
      store.claims.renew(request.held);
      store.controllers.heardFrom({ running: request.held.length, ...request.controller });
    });
    const watched = request.held.filter(({ is_stopping }) => !is_stopping);
    while (!signal.aborted) {
      const answer = { offers: this.#offer(request), revoked: store.claims.revoked(watched) };
      const leftMs = deadline - performance.now();
      if (answer.offers.length > 0 || answer.revoked.length > 0 || leftMs <= 0) return answer;
      const gapMs = Math.min(leftMs, LOOK_GAP_MS + LOOK_GAP_MS_EACH * watched.length);
      await Promise.all([this.#nextChange(Math.min(leftMs, OFFER_MS), signal), pause(gapMs, signal)]);
    }
    return { offers: [], revoked: [] };
  }

  #offer({ controller: { id: controller }, wanted, adopts, held }: SyncRequest): string[] {
    if (wanted === 0) return [];
    const now = performance.now();
    const passedOver = new Set(held.map(({ rollout_id }) => rollout_id));
    for (const [id, offer] of this.#offers) {
      if (offer.until <= now) this.#offers.delete(id);
      else if (offer.controller !== controller) passedOver.add(id);
    }
    const limit = Math.min(wanted + passedOver.size, Number.MAX_SAFE_INTEGER);
    const offers = [
      ...(adopts ? this.store.claims.orphans(limit) : []),
      ...this.store.rollouts.ids(["queuing"], limit),
    ]
      .filter((id) => !passedOver.has(id))
      .slice(0, wanted);
    // An offer is not extended by being repeated, so one that is never taken up goes to another.
    for (const id of offers)
      if (!this.#offers.has(id)) this.#offers.set(id, { controller, until: now + OFFER_MS });
    return offers;
  }

  #nextChange(timeoutMs: number, signal: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      const finish = (): void => {
        unwatch();
        clearTimeout(timer);
        signal.removeEventListener("abort", finish);
        resolve();
      };
      const unwatch = this.store.watch(finish);
      const timer = setTimeout(finish, timeoutMs);
      signal.addEventListener("abort", finish);
    });
  }
}

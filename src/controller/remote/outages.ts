import type { Testimony } from "../../rollout/evidence.js";
import { systemClock } from "../../scope/clock.js";
import type { Ticket } from "../ports.js";

/** One failure may be only a connection that had grown stale. */
const FAILURES_MIN = 2;
/** A request that waited longer may have been cut by a proxy for being idle. */
const REFUSAL_MS_MAX = 5000;
const SILENCE_MS_MIN = 1000;

/** What a controller meets on its way to the gateway, its agents' model calls meet too, and only it can tell. */
export class Outages {
  readonly #claimedAt = new WeakMap<Ticket, number>();
  readonly #keptWaiting = new WeakSet<Ticket>();
  #failures = 0;
  #lastSeenAt = Number.NEGATIVE_INFINITY;

  noteClaim(ticket: Ticket): void {
    this.#claimedAt.set(ticket, performance.now());
  }

  /** Learns from how a request ends, unless it was given up on purpose. */
  async observe<Answer>(request: Promise<Answer>, givenUp?: AbortSignal): Promise<Answer> {
    const askedAt = performance.now();
    try {
      const answer = await request;
      this.#failures = 0;
      return answer;
    } catch (error) {
      const now = performance.now();
      const isRepeated = !givenUp?.aborted && ++this.#failures >= FAILURES_MIN;
      if (isRepeated && now - askedAt < REFUSAL_MS_MAX) this.#lastSeenAt = now;
      throw error;
    }
  }

  /** For the request that is made as an agent's deadline nears. A gateway that is suspended refuses nothing. */
  time<Answer>(ticket: Ticket, request: Promise<Answer>): Promise<Answer> {
    return request.finally(systemClock.after(SILENCE_MS_MIN, () => this.#keptWaiting.add(ticket)));
  }

  /** Undefined if there was none while the rollout ran. */
  msSinceLast(ticket: Ticket, { outcome }: Testimony): number | undefined {
    if (outcome?.cause === "timeout" && this.#keptWaiting.has(ticket)) return 0;
    const hasMetOne = this.#lastSeenAt > (this.#claimedAt.get(ticket) ?? Number.POSITIVE_INFINITY);
    return hasMetOne ? performance.now() - this.#lastSeenAt : undefined;
  }
}

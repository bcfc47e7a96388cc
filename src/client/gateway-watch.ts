import http from "node:http";
import https from "node:https";
import { pause } from "../scope/deadline.js";
import { deferred } from "../scope/deferred.js";
import { withoutTrailingSlash } from "./urls.js";

const GAP_MS = 250;
/** An answer that is later than this, beside the quickest one, is a delay. */
const LATE_MS = 250;
/** A probe whose packets were lost is replaced, so that the gateway's return is seen. */
const PROBE_MS_MAX = 5000;
/** A delay this long can make a caller give up. */
export const OUTAGE_MS_MIN = 1000;
const OUTAGES_MAX = 32;

/**
 * Measures how long a gateway keeps its callers waiting, by asking for its health again and again. Each probe has
 * a new connection, because a busy gateway's backlog of connections can be seen in no other way.
 */
export class GatewayWatch {
  readonly #stopped = new AbortController();
  #wake = new AbortController();
  /** When the probe that is not yet answered should have been sent. A process that is suspended sends it late. */
  #dueAt = Number.POSITIVE_INFINITY;
  #quickestMs = Number.POSITIVE_INFINITY;
  #lastDelayMs = 0;
  #endedDelaysMs = 0;
  /** When the latest probe was sent. */
  #sentAt = 0;
  /** The same of one that failed, unless one has been answered since. */
  #failedAt: number | undefined;
  /** Those that have ended, the latest last. */
  #outages: { from: number; to: number }[] = [];
  /** Of the next probe to be sent. */
  #nextResult = deferred<boolean>();

  /** While all is well, it sends no probe unless `isNeeded` says so. */
  start(url: string, isNeeded: () => boolean = () => true): void {
    void this.#probeUntilStopped(healthUrlOf(url), isNeeded);
  }

  stop(): void {
    this.#stopped.abort();
    this.#wake.abort();
    this.#nextResult.resolve(false);
  }

  /** About how long a request that is read now has waited. 0 while the gateway keeps up. */
  get delayMs(): number {
    return Math.max(this.#presentDelayMs(), this.#lastDelayMs);
  }

  /** All the time for which the gateway has been late or away. It only grows. */
  get delayedMs(): number {
    return this.#endedDelaysMs + this.#presentDelayMs();
  }

  /** The last moment at which the gateway was away, in an outage that touched that span of `performance.now()`. */
  lastAwayAt(from: number, to: number): number | undefined {
    return [...this.#outages, ...this.#presentOutage()].findLast((each) => each.from <= to && each.to >= from)
      ?.to;
  }

  /** Whether a new probe is answered. If so, the gateway has accepted every connection that was made before it. */
  probe(): Promise<boolean> {
    this.#dueAt = Math.min(this.#dueAt, performance.now());
    this.#wake.abort();
    return this.#nextResult.promise;
  }

  #presentDelayMs(): number {
    // Probes that have never been answered may be blocked where callers are not.
    if (!Number.isFinite(this.#quickestMs)) return 0;
    const lateMs = performance.now() - this.#dueAt - this.#quickestMs;
    return this.#failedAt !== undefined ? Math.max(1, lateMs) : lateMs > LATE_MS ? lateMs : 0;
  }

  #presentOutage(): { from: number; to: number }[] {
    const [from, now] = [this.#dueAt - GAP_MS, performance.now()];
    const isSilent =
      this.#failedAt === undefined
        ? this.#presentDelayMs() > OUTAGE_MS_MIN
        : now - this.#sentAt > OUTAGE_MS_MIN;
    // Callers that were waiting may have got their answers just before the probe does.
    if (isSilent) return [{ from, to: now - LATE_MS }];
    return this.#failedAt === undefined ? [] : [{ from, to: this.#failedAt }];
  }

  async #probeUntilStopped(url: string, isNeeded: () => boolean): Promise<void> {
    const { signal } = this.#stopped;
    while (!signal.aborted) {
      const isIdle =
        Number.isFinite(this.#quickestMs) && !this.#wake.signal.aborted && this.delayMs === 0 && !isNeeded();
      if (isIdle) {
        this.#dueAt = performance.now() + GAP_MS;
        await pause(GAP_MS, this.#wake.signal);
        continue;
      }
      const [result, sentAt] = [this.#nextResult, performance.now()];
      [this.#nextResult, this.#wake] = [deferred(), new AbortController()];
      this.#sentAt = sentAt;
      const isAnswered = await sendProbe(url, signal);
      if (isAnswered) {
        this.#outages = [...this.#outages, ...this.#presentOutage()].slice(-OUTAGES_MAX);
        this.#lastDelayMs = this.#presentDelayMs();
        this.#endedDelaysMs += this.#lastDelayMs;
        this.#quickestMs = Math.min(this.#quickestMs, performance.now() - sentAt);
      }
      this.#failedAt = isAnswered ? undefined : sentAt;
      // After a delay it looks again at once, since callers are held to have met that delay until then.
      const gapMs = isAnswered && this.#lastDelayMs > 0 ? 0 : GAP_MS;
      if (isAnswered) this.#dueAt = performance.now() + gapMs;
      result.resolve(isAnswered);
      await pause(gapMs, isAnswered ? this.#wake.signal : signal);
    }
  }
}

export const healthUrlOf = (url: string): string => `${withoutTrailingSlash(url)}/healthz`;

/** Resolves to whether it is answered. */
export function sendProbe(url: string, signal?: AbortSignal): Promise<boolean> {
  const client = /^https:/i.test(url) ? https : http;
  return new Promise((resolve) => {
    const request = client.get(url, { agent: false, timeout: PROBE_MS_MAX, signal }, (response) =>
      resolve((response.resume().statusCode ?? 500) < 500),
    );
    request.on("timeout", () => request.destroy()).on("error", () => resolve(false));
  });
}

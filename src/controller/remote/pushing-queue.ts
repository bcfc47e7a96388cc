import { ClaimsClient } from "../../client/claims-client.js";
import type { Connection } from "../../client/connection.js";
import { GatewayClient } from "../../client/gateway-client.js";
import type { Lease, SyncRequest } from "../../rollout/claim.js";
import type { Report } from "../../rollout/report.js";
import { systemClock } from "../../scope/clock.js";
import { pause } from "../../scope/deadline.js";
import type { Annotation, Claim, Revocation, Ticket } from "../ports.js";
import { retryDelayMs } from "../retry.js";
import { type RemoteObserver, type RemoteQueue, retryable } from "./queue.js";

const WAIT_MS_MAX = 20_000;
/** A rollout that lasts this long is added to the waiting heartbeat, so that its cancellation is pushed. */
const ANNOUNCE_MS = 200;
/** That renews every lease, so with many it is done less often. */
const ANNOUNCE_MS_EACH = 0.5;

export interface PushingQueueOptions {
  connection: Connection;
  controller: Omit<SyncRequest["controller"], "running">;
  lease: Omit<Lease, "controller">;
  observer: RemoteObserver;
}

interface Watch {
  onRevoked(reason: Revocation): void;
  isRevoked: boolean;
}

/** A Reins gateway. One waiting request brings work; another renews leases and brings cancellations. */
export class PushingQueue implements RemoteQueue {
  readonly #options: PushingQueueOptions;
  readonly #client: ClaimsClient;
  readonly #watched = new Map<Ticket, Watch>();
  readonly #closed = new AbortController();
  #beat = new AbortController();
  #cancelAnnouncement: (() => void) | undefined;

  constructor(options: PushingQueueOptions) {
    this.#options = options;
    this.#client = new ClaimsClient(options.connection);
    void this.#heartbeat();
  }

  async offers(wanted: number, signal: AbortSignal): Promise<string[]> {
    const adopts = this.#options.lease.on_expiry === "hand-over";
    const request = { controller: this.#status(), wanted, adopts, held: [], wait_ms: WAIT_MS_MAX };
    return (await retryable(this.#client.sync(request, signal))).offers;
  }

  async claim({ id, token }: Ticket): Promise<Claim | undefined> {
    const { connection, controller, lease } = this.#options;
    const answer = await retryable(this.#client.claim(id, { token, controller: controller.id, ...lease }));
    if (answer.result !== "claimed") return undefined;
    const { rollout, agent_key, inherited_claimed_at } = answer;
    const inheritedAtMs = inherited_claimed_at === null ? undefined : inherited_claimed_at * 1000;
    const annotate = async (annotation: Annotation): Promise<void> => {
      if ("note" in annotation) await this.#client.note(id, token, annotation.note);
      else await new GatewayClient(connection).patchRollout(id, { k8s_job_name: annotation.jobName });
    };
    return { rollout, agentKey: agent_key, inheritedAtMs, annotate };
  }

  async held(ticket: Ticket): Promise<Claim | Revocation> {
    const head = await retryable(this.#client.claimOf(ticket.id));
    if (head?.state !== "running") return "ended";
    if (head.token !== ticket.token) return "handed-over";
    return (await this.claim(ticket)) ?? this.held(ticket);
  }

  watch(ticket: Ticket, onRevoked: (reason: Revocation) => void): () => void {
    this.#watched.set(ticket, { onRevoked, isRevoked: false });
    const delayMs = ANNOUNCE_MS + ANNOUNCE_MS_EACH * this.#watched.size;
    this.#cancelAnnouncement ??= systemClock.after(delayMs, () => this.#beat.abort());
    return () => void this.#watched.delete(ticket);
  }

  async report(ticket: Ticket, report: Report): Promise<void> {
    const { result, has_reward } = await retryable(this.#client.report(ticket.id, ticket.token, report));
    if (result === "accepted" && report.state === "succeeded" && !has_reward)
      this.#options.observer.onUnrewarded?.(ticket);
  }

  close(): void {
    this.#closed.abort();
    this.#beat.abort();
  }

  async #heartbeat(): Promise<void> {
    const waitMs = Math.min(WAIT_MS_MAX, Math.floor(this.#options.lease.lease_ms / 3));
    for (let failures = 0; !this.#closed.signal.aborted; ) {
      this.#cancelAnnouncement?.();
      this.#cancelAnnouncement = undefined;
      this.#beat = new AbortController();
      // A connection that went silent must be given up while there is still time to renew on another.
      const cancelSilence = systemClock.after(2 * waitMs, () => this.#beat.abort());
      try {
        await this.#renewAndListen(waitMs);
        failures = 0;
      } catch {
        // Asking for work meets the same outage, and tells of it.
        await pause(Math.min(waitMs, retryDelayMs(++failures)), this.#beat.signal);
      } finally {
        cancelSilence();
      }
    }
  }

  async #renewAndListen(wait_ms: number): Promise<void> {
    const watched = [...this.#watched];
    const held = watched.map(([{ id, token }, { isRevoked }]) => ({
      rollout_id: id,
      token,
      is_stopping: isRevoked,
    }));
    const request = { controller: this.#status(), wanted: 0, held, wait_ms };
    const { revoked } = await this.#client.sync(request, this.#beat.signal);
    const reasons = new Map(revoked.map(({ rollout_id, reason }) => [rollout_id, reason]));
    for (const [ticket, watch] of watched) {
      const reason = reasons.get(ticket.id);
      if (reason === undefined || watch.isRevoked || !this.#watched.has(ticket)) continue;
      watch.isRevoked = true;
      watch.onRevoked(reason === "taken" ? "handed-over" : "ended");
    }
  }

  #status(): SyncRequest["controller"] {
    return { ...this.#options.controller, running: this.#watched.size };
  }
}

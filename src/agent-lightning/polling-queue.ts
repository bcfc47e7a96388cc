import { type Connection, GatewayError, unlessMissing } from "../client/connection.js";
import { GatewayClient } from "../client/gateway-client.js";
import type { Annotation, Claim, Revocation, Ticket } from "../controller/ports.js";
import { type RemoteObserver, type RemoteQueue, retryable } from "../controller/remote/queue.js";
import type { ReportAnswer } from "../schemas/claim.js";
import { REWARD, rewardOf } from "../schemas/event.js";
import { ATTEMPT_ID_DEFAULT, type Rollout, type StatusPatch } from "../schemas/rollout.js";
import { pause } from "../scope/deadline.js";
import { NO_CALLS } from "../scoring/calls.js";
import type { ControllerReport } from "../scoring/evidence.js";
import { reportOf } from "../scoring/report.js";
import { errorMessageOf } from "./wording.js";

export interface PollingQueueOptions {
  connection: Connection;
  /** Such a server has only its master key to give to agents. */
  key: string;
  pollMs: number;
  observer: RemoteObserver;
}

/** The one free field of a rollout's status carries the token, so that a lost reply is settled by reading. */
const markOf = ({ token }: Ticket): string => `reins-claim-${token}`;

/** A server with only Agent Lightning's routes, where the change from queuing to running is the claim. */
export class PollingQueue implements RemoteQueue {
  readonly #options: PollingQueueOptions;
  readonly #client: GatewayClient;
  readonly #watched = new Map<Ticket, (reason: Revocation) => void>();
  readonly #closed = new AbortController();

  constructor(options: PollingQueueOptions) {
    this.#options = options;
    this.#client = new GatewayClient(options.connection);
    void this.#pollHeld();
  }

  async offers(limit: number, signal: AbortSignal): Promise<string[]> {
    const queued = await retryable(this.#client.listRollouts(["queuing"], { limit }));
    if (queued.length === 0) await pause(this.#options.pollMs, signal);
    return queued.map(({ rollout_id }) => rollout_id);
  }

  async claim(ticket: Ticket): Promise<Claim | undefined> {
    const status = {
      state: "running",
      k8s_job_name: markOf(ticket),
      last_attempt_id: ATTEMPT_ID_DEFAULT,
    } as const;
    const rollout = (await this.#patch(ticket, status)) ?? (await this.#readIfHeld(ticket));
    return rollout && this.#claimOf(ticket, rollout);
  }

  async held(ticket: Ticket): Promise<Claim | Revocation> {
    const rollout = await this.#readIfHeld(ticket);
    return rollout ? this.#claimOf(ticket, rollout) : "ended";
  }

  watch(ticket: Ticket, onRevoked: (reason: Revocation) => void): () => void {
    this.#watched.set(ticket, onRevoked);
    return () => void this.#watched.delete(ticket);
  }

  async report(ticket: Ticket, reported: ControllerReport): Promise<ReportAnswer["verdict"]> {
    // Such a server gives no verdict, and does not say how the calls went.
    const report = reportOf(reported, NO_CALLS);
    const { state, error, reward } = report;
    // A PATCH cannot be made conditional, and by now the id may belong to another's rollout.
    if (!(await this.#readIfHeld(ticket))) return undefined;
    // Before the PATCH, because a trainer reads the events and deletes the rollout as soon as it has ended.
    const hasReward = await retryable(unlessMissing(this.#postReward(ticket, reward)));
    const isAccepted = await this.#patch(ticket, { state, error_message: errorMessageOf(report) });
    if (isAccepted && state === "succeeded" && !hasReward) this.#options.observer.onUnrewarded?.(ticket);
    return { state, error, reward };
  }

  close(): void {
    this.#closed.abort();
  }

  #claimOf(ticket: Ticket, rollout: Rollout): Claim {
    const annotate = async (annotation: Annotation): Promise<void> => {
      if ("stage" in annotation || !(await this.#readIfHeld(ticket))) return;
      if ("note" in annotation) await this.#patch(ticket, { error_message: annotation.note });
      else await this.#patch(ticket, { k8s_job_name: `${annotation.jobName} ${markOf(ticket)}` });
    };
    return { rollout, agentKey: this.#options.key, annotate };
  }

  /** Returns whether the rollout has a reward, this one or an earlier. */
  async #postReward({ id }: Ticket, value: number | null): Promise<boolean> {
    const last = (await this.#client.listEvents(id, { type: REWARD })).at(-1);
    if (value === null || (last && rewardOf(last.data) === value)) return last !== undefined;
    await this.#client.postEvent(id, REWARD, { value, source: "controller" });
    return true;
  }

  /** Undefined if the rollout is gone, or its state does not allow the change. */
  #patch({ id }: Ticket, status: StatusPatch): Promise<Rollout | undefined> {
    const unlessRefused = (error: unknown): undefined => {
      if (!(error instanceof GatewayError && (error.status === 404 || error.status === 409))) throw error;
    };
    return retryable(this.#client.patchRollout(id, status).catch(unlessRefused));
  }

  async #readIfHeld(ticket: Ticket): Promise<Rollout | undefined> {
    const rollout = await retryable(this.#client.getRollout(ticket.id));
    return rollout?.status.state === "running" && rollout.status.k8s_job_name?.endsWith(markOf(ticket))
      ? rollout
      : undefined;
  }

  async #pollHeld(): Promise<void> {
    const { signal } = this.#closed;
    while (!signal.aborted) {
      try {
        for (const [ticket, onRevoked] of [...this.#watched]) {
          if (!(await this.#readIfHeld(ticket)) && this.#watched.delete(ticket)) onRevoked("ended");
        }
      } catch {
        // Silence revokes nothing. The next round asks again.
      }
      await pause(this.#options.pollMs, signal);
    }
  }
}

import { ClaimsClient } from "../../client/claims-client.js";
import type { Connection } from "../../client/connection.js";
import { GatewayClient } from "../../client/gateway-client.js";
import { inspectionThrough } from "../../client/inspection-client.js";
import type { Ahead, Lease, ReportAnswer, SyncRequest } from "../../schemas/claim.js";
import type { OfferedRecipe } from "../../schemas/run.js";
import { systemClock } from "../../scope/clock.js";
import { pause } from "../../scope/deadline.js";
import {
  type Annotation,
  type Claim,
  type FullReport,
  type Outage,
  type Revocation,
  revocationFor,
  type Ticket,
} from "../ports.js";
import { retryDelayMs } from "../retry.js";
import type { GatewayLinks } from "./gateway-links.js";
import { LogShipper } from "./log-shipper.js";
import { type RemoteObserver, type RemoteQueue, retryable } from "./queue.js";

const WAIT_MS_MAX = 20_000;
/** A rollout that lasts this long is added to the waiting heartbeat, so that its cancellation is pushed. */
const ANNOUNCE_MS = 200;
/** That renews every lease, so with many it is done less often. */
const ANNOUNCE_MS_EACH = 0.5;

export interface PushingQueueOptions {
  connection: Connection;
  controller: Omit<SyncRequest["controller"], "running" | "recipes">;
  takesRunsOnly?: boolean;
  recipes?: readonly OfferedRecipe[];
  /** Makes a rollout's `packed` log. */
  packFiles?(id: string): Promise<void>;
  /** Where the logs of a run's rollouts are read, to be copied to the gateway. */
  stateFolder?: string;
  lease: Omit<Lease, "controller">;
  observer: RemoteObserver;
  links?: GatewayLinks;
}

interface Watch {
  onRevoked(reason: Revocation): void;
  isRevoked: boolean;
  isCapped: boolean;
}

/** A Reins gateway. One waiting request brings work; another renews leases and brings cancellations. */
export class PushingQueue implements RemoteQueue {
  readonly #options: PushingQueueOptions;
  readonly #client: ClaimsClient;
  readonly #watched = new Map<Ticket, Watch>();
  readonly #closed = new AbortController();
  /** By token, from a claim until its report. */
  readonly #shippers = new Map<string, LogShipper>();
  #beat = new AbortController();
  #cancelAnnouncement: (() => void) | undefined;

  constructor(options: PushingQueueOptions) {
    this.#options = options;
    this.#client = new ClaimsClient(options.connection);
    void this.#heartbeat();
  }

  async offers(wanted: number, signal: AbortSignal, ahead?: Ahead): Promise<string[]> {
    const adopts = this.#options.lease.on_expiry === "hand-over";
    const request = {
      controller: this.#status(),
      wanted,
      adopts,
      runs_only: this.#options.takesRunsOnly,
      held: [],
      ahead,
      wait_ms: ahead?.kept.length ? 0 : WAIT_MS_MAX,
    };
    const { offers, notices = [], wants_recipes } = await retryable(this.#client.sync(request, signal));
    if (wants_recipes) await retryable(this.#client.offerRecipes(this.#options.recipes ?? []));
    for (const notice of notices) this.#options.observer.onTrouble?.(notice);
    return offers;
  }

  preview(id: string): Promise<Claim | undefined> {
    return retryable(this.#client.preview(id));
  }

  async claim(ticket: Ticket): Promise<Claim | undefined> {
    const { id, token } = ticket;
    const { connection, controller, lease, stateFolder, links } = this.#options;
    const answer = await retryable(this.#client.claim(id, { token, controller: controller.id, ...lease }));
    if (answer.result !== "claimed") return undefined;
    links?.open(id, answer);
    const { rollout, agent_key, inherited_claimed_at, assignment } = answer;
    if (assignment && stateFolder !== undefined && !this.#shippers.has(token))
      this.#shippers.set(token, new LogShipper(this.#client, stateFolder, { id, token }));
    const inheritedAtMs = inherited_claimed_at === null ? undefined : inherited_claimed_at * 1000;
    const annotate = async (annotation: Annotation): Promise<void> => {
      if ("jobName" in annotation)
        await new GatewayClient(connection).patchRollout(id, { k8s_job_name: annotation.jobName });
      else await this.#client.note(id, token, annotation);
    };
    const calls: Claim["calls"] = links && (() => links.calls(id, () => this.#client.activity(id)));
    return {
      rollout,
      assignment: assignment ?? undefined,
      agentKey: agent_key,
      inheritedAtMs,
      annotate,
      calls,
      steps: (offset) => inspectionThrough(connection).steps(id, offset, { exact: true }),
    };
  }

  async held(ticket: Ticket): Promise<Claim | Revocation> {
    const head = await retryable(this.#client.claimOf(ticket.id));
    if (head?.state !== "running") return "ended";
    if (head.token !== ticket.token) return "handed-over";
    return (await this.claim(ticket)) ?? this.held(ticket);
  }

  watch(ticket: Ticket, onRevoked: (reason: Revocation) => void): () => void {
    this.#watched.set(ticket, { onRevoked, isRevoked: false, isCapped: false });
    const delayMs = ANNOUNCE_MS + ANNOUNCE_MS_EACH * this.#watched.size;
    this.#cancelAnnouncement ??= systemClock.after(delayMs, () => this.#beat.abort());
    return () => void this.#watched.delete(ticket);
  }

  async outageOf({ id }: Ticket): Promise<Outage | undefined> {
    return this.#options.links?.outageOf(id);
  }

  async report(ticket: Ticket, { outage = {}, ...report }: FullReport): Promise<ReportAnswer["verdict"]> {
    const shipper = this.#shippers.get(ticket.token);
    if (shipper && report.details.files_dir) await this.#options.packFiles?.(ticket.id);
    const logs = shipper && (await retryable(shipper.finish()));
    const outage_ms_ago = outage.awayAtMs && Math.max(0, Date.now() - outage.awayAtMs);
    const more = { logs, outage_ms_ago, call_trouble: outage.callTrouble };
    const { result, has_reward, verdict } = await retryable(
      this.#watching(this.#client.report(ticket.id, ticket.token, report, more)),
    );
    if (report.details.files_dir) await shipper?.dropPacked();
    this.#release(ticket);
    if (result === "accepted" && verdict?.state === "succeeded" && !has_reward && !shipper)
      this.#options.observer.onUnrewarded?.(ticket);
    return verdict;
  }

  close(): void {
    for (const shipper of this.#shippers.values()) shipper.stop();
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
    const held = watched.map(([{ id, token }, { isRevoked, isCapped }]) => ({
      rollout_id: id,
      token,
      is_stopping: isRevoked,
      is_capped: isCapped,
    }));
    const request = { controller: this.#status(), wanted: 0, held, wait_ms };
    const { signal } = this.#beat;
    const { revoked } = await this.#watching(this.#client.sync(request, signal), signal);
    const reasons = new Map(revoked.map(({ rollout_id, reason }) => [rollout_id, reason]));
    for (const [ticket, watch] of watched) {
      const reason = reasons.get(ticket.id);
      if (reason === undefined || watch.isRevoked || !this.#watched.has(ticket)) continue;
      watch[reason === "capped" ? "isCapped" : "isRevoked"] = true;
      if (reason === "taken") this.#release(ticket);
      watch.onRevoked(revocationFor(reason));
    }
  }

  #status(): SyncRequest["controller"] {
    const { controller, recipes = [] } = this.#options;
    return {
      ...controller,
      running: this.#watched.size,
      recipes: recipes.map(({ name, digest }) => ({ name, digest })),
    };
  }

  /** A request that fails may be the first sign of an outage. */
  #watching<Answer>(request: Promise<Answer>, givenUp?: AbortSignal): Promise<Answer> {
    request.catch(() => givenUp?.aborted || this.#options.links?.watch.probe());
    return request;
  }

  #release({ id, token }: Ticket): void {
    this.#options.links?.close(id);
    this.#shippers.get(token)?.stop();
    this.#shippers.delete(token);
  }
}

import type { GatewayWatch } from "../../client/gateway-watch.js";
import type { ClaimAnswer } from "../../schemas/claim.js";
import { pause } from "../../scope/deadline.js";
import { type CallEvidence, NO_CALLS } from "../../scoring/calls.js";
import type { Outage } from "../ports.js";
import type { ForwardedCalls } from "./queue.js";

/** An agent's deadline may be near, so a slower answer about its calls is used only the next time. */
const ANSWER_MS_MAX = 100;

interface Link {
  readonly scriptsKey: string;
  readonly claimedAt: number;
  agentEndedAt: number;
  /** Absent if its agent calls the gateway directly. */
  readonly forwarded: ForwardedCalls | undefined;
  calls: CallEvidence;
  asking?: Promise<void>;
}

/** What each claimed rollout has met on its way to the gateway, which only its controller can tell. */
export class GatewayLinks {
  readonly #links = new Map<string, Link>();

  /** Without `forward`, every agent calls the gateway directly. Those of Agent Lightning's queue always do. */
  constructor(
    readonly watch: GatewayWatch,
    private readonly forward?: (rolloutId: string, patienceMs: number) => ForwardedCalls,
  ) {}

  get size(): number {
    return this.#links.size;
  }

  open(id: string, { scripts_key, patience_ms }: Extract<ClaimAnswer, { result: "claimed" }>): void {
    if (this.#links.has(id)) return;
    this.#links.set(id, {
      scriptsKey: scripts_key,
      claimedAt: performance.now(),
      agentEndedAt: Number.POSITIVE_INFINITY,
      forwarded: patience_ms === null ? undefined : this.forward?.(id, patience_ms),
      calls: NO_CALLS,
    });
  }

  close(id: string): void {
    this.#links.get(id)?.forwarded?.close();
    this.#links.delete(id);
  }

  get(id: string): Pick<Link, "scriptsKey" | "forwarded"> | undefined {
    return this.#links.get(id);
  }

  noteAgentEnd(id: string): void {
    const link = this.#links.get(id);
    if (link) link.agentEndedAt = performance.now();
  }

  /** The gateway's latest account of a rollout's calls, with the time that they have waited for the gateway itself. */
  async calls(id: string, ask: () => Promise<CallEvidence>): Promise<CallEvidence> {
    const link = this.#links.get(id);
    if (!link) return NO_CALLS;
    link.asking ??= ask()
      .catch(() => link.calls)
      .then((calls) => void Object.assign(link, { calls, asking: undefined }));
    await Promise.race([link.asking, pause(ANSWER_MS_MAX)]);
    const { calls, forwarded: { heldMs = 0, isWaiting = false } = {} } = link;
    return { ...calls, held_ms: calls.held_ms + heldMs, is_in_outage: calls.is_in_outage || isWaiting };
  }

  async outageOf(id: string): Promise<Outage | undefined> {
    const link = this.#links.get(id);
    if (!link || link.forwarded) {
      const callTrouble = await link?.forwarded?.settle();
      return callTrouble && { callTrouble };
    }
    const awayAt = this.watch.lastAwayAt(link.claimedAt, link.agentEndedAt);
    return awayAt === undefined ? undefined : { awayAtMs: Date.now() - (performance.now() - awayAt) };
  }
}

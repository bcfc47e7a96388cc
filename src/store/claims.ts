import { RawJson } from "../json/raw-json.js";
import type { ClaimResult, Held, Lease, ReportResult, Revocation } from "../schemas/claim.js";
import { REWARD } from "../schemas/event.js";
import { ATTEMPT_ID_DEFAULT } from "../schemas/rollout.js";
import { isTerminal } from "../schemas/states.js";
import { NO_CALLS } from "../scoring/calls.js";
import { unobserved } from "../scoring/evidence.js";
import { type Report, reportOf } from "../scoring/report.js";
import type { Activities } from "./activities.js";
import type { Database } from "./database.js";
import type { Endings } from "./endings.js";
import type { Events } from "./events.js";
import { GATEWAY_RUN, HEAD_COLUMNS, headOf, type RolloutHead, type Seconds } from "./rows.js";

/** What a controller does to rollouts. A token stands for one claim, and every call is safe to repeat. */
export class Claims {
  constructor(
    private readonly database: Database,
    private readonly endings: Endings,
    private readonly events: Events,
    private readonly activities: Activities,
    private readonly now: Seconds,
  ) {}

  /** Without a lease it is held for good: a run proves that it is alive by its lock instead. */
  claim(id: string, token: string, lease?: Lease): ClaimResult {
    const head = headOf(this.database, id);
    if (!head) return "gone";
    if (isTerminal(head.state)) return "finished";
    const isAdoption = lease?.on_expiry === "hand-over" && this.#awaitsHandOver(head);
    if (head.state === "queuing" || isAdoption) {
      this.database.run(
        `UPDATE rollouts SET state = 'running', claim_token = @token, controller = @controller,
           last_attempt_id = ifnull(last_attempt_id, @attempt), version = version + 1, updated_at = @now,
           started_at = ifnull(started_at, @now), is_adopted = state = 'running'
         WHERE seq = @seq`,
        {
          seq: head.seq,
          token,
          controller: lease?.controller ?? null,
          attempt: ATTEMPT_ID_DEFAULT,
          now: this.now(),
        },
      );
    } else if (head.claim_token !== token) {
      return "taken";
    }
    if (lease) {
      this.database.run(
        "INSERT OR REPLACE INTO leases VALUES (?, ?, ?, ?)",
        head.seq,
        lease.lease_ms,
        lease.on_expiry,
        this.now() + lease.lease_ms / 1000,
      );
    }
    return "claimed";
  }

  /** For a rollout that was handed over, when it was first claimed. */
  inheritedAt(id: string): number | null {
    const sql = "SELECT started_at FROM rollouts WHERE id = ? AND is_adopted";
    return this.database.get<{ started_at: number }>(sql, id)?.started_at ?? null;
  }

  outlivesController(id: string): boolean {
    const sql =
      "SELECT 1 FROM leases JOIN rollouts ON seq = rollout WHERE id = ? AND on_expiry = 'hand-over'";
    return this.database.get(sql, id) !== undefined;
  }

  /** After the rollout has ended, a report can still add its logs and confirm its cleanup. */
  finish(id: string, token: string, report: Report): ReportResult {
    const head = headOf(this.database, id);
    if (!head) return "gone";
    const isHolder = head.claim_token === token;
    if (isTerminal(head.state)) {
      if (isHolder) this.endings.supplement(head, report);
      return "finished";
    }
    if (!isHolder) return "taken";
    // A trainer learns of a reward only from events.
    if (
      head.run === GATEWAY_RUN &&
      report.reward !== null &&
      report.reward !== this.activities.evidence(id).reward
    ) {
      const data = RawJson.of({ value: report.reward, source: "controller" });
      this.events.append(id, head.last_attempt_id || ATTEMPT_ID_DEFAULT, REWARD, data);
    }
    this.endings.end(head, report);
    return "accepted";
  }

  /** Says why a running rollout is waiting, or with null that it no longer is. Shown as its error message. */
  note(id: string, token: string, note: string | null): void {
    this.database.run(
      `UPDATE rollouts SET error_message = ?, version = version + 1, updated_at = ?
       WHERE id = ? AND claim_token = ? AND state = 'running'`,
      note,
      this.now(),
      id,
      token,
    );
  }

  /** Says which of its stages a running rollout is in. */
  noteStage(id: string, token: string, stage: string): void {
    const sql = "UPDATE rollouts SET stage = ? WHERE id = ? AND claim_token = ? AND state = 'running'";
    this.database.run(sql, stage, id, token);
  }

  /** Those of a controller's rollouts that it must stop. */
  revoked(held: readonly Held[]): Revocation[] {
    return held.flatMap(({ rollout_id, token, is_capped }) => {
      const claim = this.database.get<ClaimState>(
        `SELECT state, claim_token, is_cancelling, (SELECT stop IS NOT NULL FROM runs WHERE id = run) AS is_stopped,
           (SELECT of_calls ->> 'cap' IS NOT NULL FROM activity WHERE rollout = seq) AS has_cap
         FROM rollouts WHERE id = ?`,
        rollout_id,
      );
      const reason = revocationOf(claim, token) ?? (claim?.has_cap && !is_capped ? "capped" : undefined);
      return reason ? [{ rollout_id, reason }] : [];
    });
  }

  renew(held: readonly Held[]): void {
    for (const { rollout_id, token } of held) {
      this.database.run(
        `UPDATE leases SET expires_at = ? + lease_ms / 1000.0
         WHERE rollout = (SELECT seq FROM rollouts WHERE id = ? AND claim_token = ?)`,
        this.now(),
        rollout_id,
        token,
      );
    }
  }

  /** No controller could renew while the gateway was away. Returns the number of leases. */
  renewAll(): number {
    return this.database.run(
      "UPDATE leases SET expires_at = ? + lease_ms / 1000.0 WHERE expires_at IS NOT NULL",
      this.now(),
    ).changes;
  }

  hasExpired(): boolean {
    return this.database.get("SELECT 1 FROM leases WHERE expires_at <= ?", this.now()) !== undefined;
  }

  /** Fails each rollout whose lease has run out, or offers it to other controllers. Returns the failed ones. */
  expire(): { head: RolloutHead; report: Report }[] {
    const now = this.now();
    this.database.run(
      "UPDATE leases SET expires_at = NULL WHERE expires_at <= ? AND on_expiry = 'hand-over'",
      now,
    );
    const lost = this.database.all<RolloutHead>(
      `SELECT ${HEAD_COLUMNS} FROM leases JOIN rollouts ON seq = rollout WHERE expires_at <= ?`,
      now,
    );
    const evidence = unobserved("controller_lost", "lost: its controller's lease ran out", "lost", false);
    const report = reportOf(evidence, NO_CALLS);
    for (const head of lost) this.endings.end(head, report);
    return lost.map((head) => ({ head, report }));
  }

  /** Running rollouts that a claim with `on_expiry: "hand-over"` can adopt. */
  orphans(limit: number): RolloutHead[] {
    const sql = `SELECT ${HEAD_COLUMNS} FROM leases JOIN rollouts ON seq = rollout WHERE expires_at IS NULL LIMIT +?`;
    return this.database.all(sql, limit);
  }

  #awaitsHandOver({ seq }: RolloutHead): boolean {
    return (
      this.database.get("SELECT 1 FROM leases WHERE rollout = ? AND expires_at IS NULL", seq) !== undefined
    );
  }
}

type ClaimState = Pick<RolloutHead, "state" | "claim_token" | "is_cancelling"> &
  Record<"is_stopped" | "has_cap", number>;

function revocationOf(head: ClaimState | undefined, token: string): Revocation["reason"] | undefined {
  // A queued one under a held id was deleted and created again.
  if (!head || head.state === "queuing") return "gone";
  if (isTerminal(head.state)) return "finished";
  if (head.claim_token !== token) return "taken";
  if (head.is_cancelling) return "cancelled";
  return head.is_stopped ? "stopped" : undefined;
}

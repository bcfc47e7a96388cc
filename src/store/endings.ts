import { RawJson } from "../json/raw-json.js";
import type { TerminalPage } from "../schemas/rollout.js";
import type { State } from "../schemas/states.js";
import type { Reason } from "../scoring/reasons.js";
import type { Report } from "../scoring/report.js";
import { noScore } from "../scoring/verdict.js";
import type { Database } from "./database.js";
import { GATEWAY_RUN, type RolloutHead, type Seconds } from "./rows.js";
import { patternOfReport, type Scores } from "./scores.js";

/** What Python's `or` passes over. */
const FALSY = ["null", "false", "0", '""', "[]", "{}"];

/** How rollouts ended: the one place that makes a state terminal, and the log of the order they did. */
export class Endings {
  constructor(
    private readonly database: Database,
    private readonly scores: Scores,
    private readonly now: Seconds,
  ) {}

  /** Undefined until the rollout has ended. */
  reportOf(id: string): Report | undefined {
    const row = this.database.get<Parameters<typeof reportFrom>[0]>(
      `SELECT report, nullif(reason, '') AS reason, reward, score FROM rollouts JOIN reports ON rollout = seq WHERE id = ?`,
      id,
    );
    return row && reportFrom(row);
  }

  /** Whether the infrastructure, or a cancellation, has left the rollout without a score. */
  isUnscored(id: string): boolean {
    const sql = "SELECT 1 FROM rollouts WHERE id = ? AND (fault = 'infrastructure' OR cause = 'cancelled')";
    return this.database.get(sql, id) !== undefined;
  }

  end(head: RolloutHead, given: Report): void {
    const report = this.scores.scored(head, given);
    const { seq, run } = head;
    const { state, error, reason, outcome } = report;
    // The queue's last position may have been deleted with its rollout.
    if (run === GATEWAY_RUN) this.database.run("UPDATE gateway SET finished = finished + 1");
    this.database.run(
      `UPDATE rollouts SET state = @state, error_message = @error, version = version + 1, updated_at = @now,
         finished_at = @now, finish_position = @position, cause = @cause, fault = @fault, reason = @reason,
         reward = @reward, score = @score, pattern = @pattern, stage = NULL,
         duration_ms = iif(@cause = '', (@now - started_at) * 1000, @duration_ms),
         leftovers = @leftovers, is_unclean = @is_unclean
       WHERE seq = @seq`,
      {
        seq,
        now: this.now(),
        position: this.lastPosition(run) + Number(run !== GATEWAY_RUN),
        state,
        error,
        // One that was stopped during its check is listed as stopped, though its agent had exited.
        cause: reason === "cancelled" || reason === "shutdown" ? reason : (outcome?.cause ?? ""),
        fault: report.fault ?? "",
        reason: reason ?? "",
        reward: report.reward,
        score: report.score,
        pattern: patternOfReport(report),
        duration_ms: outcome?.duration_ms ?? null,
        ...cleanupOf(report),
      },
    );
    this.database.run("INSERT INTO reports VALUES (?, ?)", seq, JSON.stringify(report));
    this.database.run("DELETE FROM leases WHERE rollout = ?", seq);
    this.scores.count(head, report, 1);
  }

  /** How many of a run's rollouts have ended. */
  lastPosition(run: number): number {
    const sql =
      run === GATEWAY_RUN
        ? "SELECT finished AS last FROM gateway WHERE ? IS NOT NULL"
        : "SELECT max(finish_position) AS last FROM rollouts WHERE run = ? AND finish_position IS NOT NULL";
    return this.database.get<{ last: number | null }>(sql, run)?.last ?? 0;
  }

  /** Takes a try out of its run's figures, because a later one stands in its place. */
  replace(head: RolloutHead): void {
    const report = this.reportOf(head.id);
    if (report) this.scores.count(head, report, -1);
    this.database.run("UPDATE rollouts SET is_retried = 1 WHERE seq = ?", head.seq);
  }

  /** A trainer may score a rollout after it has ended. One that has no score is never given one. */
  rewardLate(head: RolloutHead, reward: number | null): void {
    const report = this.reportOf(head.id);
    if (!report || report.score === null) return;
    this.scores.count(head, report, -1);
    const rewarded = this.scores.scored(head, { ...report, reward });
    this.scores.count(head, rewarded, 1);
    const sql = "UPDATE rollouts SET reward = ?, score = ?, pattern = ? WHERE seq = ?";
    this.database.run(sql, reward, rewarded.score, patternOfReport(rewarded), head.seq);
  }

  /** Leaves a failed rollout with no score, once others have shown that its agent was not at fault. */
  withdrawScore(head: RolloutHead, report: Report, reason: Reason): void {
    const withdrawn: Report = { ...report, ...noScore(reason) };
    this.scores.count(head, report, -1);
    this.scores.count(head, withdrawn, 1);
    const sql =
      "UPDATE rollouts SET fault = 'infrastructure', reason = ?, reward = NULL, score = NULL WHERE seq = ?";
    this.database.run(sql, reason, head.seq);
    this.database.run("UPDATE reports SET report = ? WHERE rollout = ?", JSON.stringify(withdrawn), head.seq);
  }

  /** Takes the logs, the exit and the cleanup that a late report observed. The verdict and the first cause stand. */
  supplement({ seq, id }: RolloutHead, late: Report): void {
    const first = this.reportOf(id);
    if (first === undefined || first.outcome?.clean || late.outcome === null) return;
    const { state, error, fault, reason, reward, rewards, score } = first;
    const outcome = { ...late.outcome, cause: first.outcome?.cause ?? late.outcome.cause };
    // These were counted as they first stood.
    const { warnings, truncated_calls, refused_calls } = first.details;
    const details = { ...late.details, warnings, truncated_calls, refused_calls };
    const report: Report = { ...late, state, error, fault, reason, reward, rewards, score, outcome, details };
    this.database.run("UPDATE reports SET report = ? WHERE rollout = ?", JSON.stringify(report), seq);
    this.database.run(
      "UPDATE rollouts SET cause = @cause, leftovers = @leftovers, is_unclean = @is_unclean WHERE seq = @seq",
      { seq, cause: outcome.cause, ...cleanupOf(report) },
    );
  }

  /** The gateway's rollouts in the order they ended. A deleted one is skipped but keeps its position. */
  page(after: number, limit: number): TerminalPage {
    const { finished = 0, finished_before: base = 0 } =
      this.database.get<{ finished: number; finished_before: number }>("SELECT * FROM gateway") ?? {};
    const total = finished - base;
    const end = Math.max(after, Math.min(after + limit, total));
    const positions = this.database.all<{ seq: number; id: string; state: State; is_train: number }>(
      `SELECT seq, id, state, is_train FROM rollouts
       WHERE run = ${GATEWAY_RUN} AND finish_position > ? AND finish_position <= ? ORDER BY finish_position`,
      base + after,
      base + end,
    );
    const items = positions.map(({ seq, id, state, is_train }) => ({
      rollout_id: id,
      state,
      data_id: this.#dataIdOf(seq),
      is_train: is_train === 1,
    }));
    return { items, next_after: end, total_terminal: total };
  }

  /** Starts the log again from position 0, as a trainer expects of a new server. */
  restartLog(): void {
    this.database.run("UPDATE gateway SET finished_before = finished");
  }

  #dataIdOf(seq: number): string {
    const row = this.database.get<{ input: string }>("SELECT input FROM payloads WHERE rollout = ?", seq);
    const input = new RawJson(row?.input ?? "null");
    return (
      [input.get("data_id"), input.get("instance_id")]
        .find((id) => id && !FALSY.includes(id.text))
        ?.asText() ?? ""
    );
  }
}

/** The columns are the latest: an event may have changed the reward, another rollout the score, and format 1 had no reason. */
export function reportFrom({
  report,
  reason,
  reward,
  score,
}: Pick<Report, "reason" | "reward" | "score"> & { report: string }): Report {
  return Object.assign({ rewards: null }, JSON.parse(report), { reason, reward, score });
}

function cleanupOf({ outcome }: Report): { leftovers: number; is_unclean: number } {
  return { leftovers: outcome?.leftovers ?? 0, is_unclean: Number(outcome?.clean === false) };
}

import { RawJson } from "../json/raw-json.js";
import { type Report, reasonOf } from "../rollout/report.js";
import type { TerminalPage } from "../rollout/rollout.js";
import type { State } from "../rollout/states.js";
import type { Database } from "./database.js";
import { GATEWAY_RUN, type RolloutHead, type Seconds } from "./rows.js";

/** What Python's `or` passes over. */
const FALSY = ["null", "false", "0", '""', "[]", "{}"];

/** How rollouts ended: the one place that makes a state terminal, and the log of the order they did. */
export class Endings {
  constructor(
    private readonly database: Database,
    private readonly now: Seconds,
  ) {}

  /** Undefined until the rollout has ended. Its reward is the latest, which an event may have changed. */
  reportOf(id: string): Report | undefined {
    const row = this.database.get<{ report: string; reward: number | null }>(
      "SELECT report, reward FROM rollouts JOIN reports ON rollout = seq WHERE id = ?",
      id,
    );
    return row && { ...JSON.parse(row.report), reward: row.reward };
  }

  end({ seq, run }: RolloutHead, report: Report): void {
    const position =
      run === GATEWAY_RUN
        ? this.database.get<{ finished: number }>(
            "UPDATE gateway SET finished = finished + 1 RETURNING finished",
          )
        : undefined;
    this.database.run(
      `UPDATE rollouts SET state = @state, error_message = @error, version = version + 1, updated_at = @now,
         finished_at = @now, finish_position = @position, cause = @cause, fault = @fault, reason = @reason,
         reward = iif(@fault = 'infrastructure', NULL, ifnull(@reward, reward)),
         duration_ms = iif(@cause = '', (@now - started_at) * 1000, @duration_ms),
         leftovers = @leftovers, is_unclean = @is_unclean
       WHERE seq = @seq`,
      {
        seq,
        now: this.now(),
        position: position?.finished ?? null,
        state: report.state,
        error: report.error,
        cause: report.outcome?.cause ?? "",
        fault: report.fault ?? "",
        reason: report.state === "failed" ? reasonOf(report.error) : "",
        reward: report.reward,
        duration_ms: report.outcome?.duration_ms ?? null,
        ...cleanupOf(report),
      },
    );
    this.database.run("INSERT INTO reports VALUES (?, ?)", seq, JSON.stringify(report));
    this.database.run("DELETE FROM leases WHERE rollout = ?", seq);
  }

  /**
   * Takes what a late report observed: the logs, the exit and the cleanup. The state, the error, the fault,
   * the reward and the first cause stand, and so does a confirmed cleanup.
   */
  supplement({ seq, id }: RolloutHead, late: Report): void {
    const first = this.reportOf(id);
    if (first === undefined || first.outcome?.clean || late.outcome === null) return;
    const { state, error, fault, reward } = first;
    const outcome = { ...late.outcome, cause: first.outcome?.cause ?? late.outcome.cause };
    const report: Report = { ...late, state, error, fault, reward, outcome };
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
       WHERE finish_position > ? AND finish_position <= ? ORDER BY finish_position`,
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

function cleanupOf({ outcome }: Report): { leftovers: number; is_unclean: number } {
  return { leftovers: outcome?.leftovers ?? 0, is_unclean: Number(outcome?.clean === false) };
}

import { lastLineOf, patternOf } from "../rollout/last-line.js";
import type { Report } from "../rollout/report.js";
import { addScore, isUniform, NO_SCORES, type TaskGroup, type TaskScores } from "../rollout/task-scores.js";
import { scoreOf } from "../rollout/verdict.js";
import type { Database } from "./database.js";
import type { RolloutHead } from "./rows.js";

type RemarkKind = "line" | "warning" | "reward" | "answers" | "training";

export interface Remark {
  reason: string;
  text: string;
  count: number;
  sum: number;
}

export function patternOfReport(report: Report): string | null {
  const line = lastLineOf(report);
  return line === undefined ? null : patternOf(line);
}

/** The sums of a run's last tries, from which its summary costs the same however many rollouts it has. */
export class Scores {
  constructor(private readonly database: Database) {}

  /** Adds an ending to the sums, or takes it out. */
  count(head: RolloutHead, report: Report, sign: 1 | -1): void {
    const { run } = head;
    const pattern = patternOfReport(report);
    if (pattern !== null) this.#remark(run, "line", report.reason ?? "", pattern, sign);
    const { warnings, truncated_calls, refused_calls, merging } = report.details;
    for (const warning of new Set(Array.isArray(warnings) ? warnings : []))
      this.#remark(run, "warning", "", String(warning), sign);
    if (truncated_calls) this.#remark(run, "answers", "", "truncated", sign);
    if (refused_calls) this.#remark(run, "answers", "", "refused", sign);
    for (const [name, value] of Object.entries(report.rewards ?? {}))
      this.#remark(run, "reward", "", name, sign, value);

    const score = scoreOf(report);
    if (score === null) return;
    this.#score(head, score, report.state === "succeeded", sign);
    for (const [name, count] of Object.entries(merging ?? {}))
      this.#remark(run, "training", "", name, sign, Number(count));
  }

  groups(run: number): TaskGroup[] {
    return this.database.all("SELECT * FROM score_groups WHERE run = ? AND tasks > 0", run);
  }

  /** The most frequent first. */
  remarks(run: number, kind: RemarkKind, limit: number): Remark[] {
    return this.database.all(
      `SELECT reason, text, count, sum FROM remarks INDEXED BY remarks_by_count
       WHERE run = ? AND kind = ? AND count > 0 ORDER BY count DESC LIMIT +?`,
      run,
      kind,
      limit,
    );
  }

  /** The first last try of a group, unless all have been deleted. */
  exampleOf(run: number, { reason, text }: Remark): { id: string; index: number | null } | undefined {
    return this.database.get(
      `SELECT id, task_index AS "index" FROM rollouts INDEXED BY rollouts_by_pattern
       WHERE run = ? AND pattern = ? AND reason = ? AND is_retried = 0 ORDER BY seq LIMIT 1`,
      run,
      text,
      reason,
    );
  }

  #score({ run, task_index }: RolloutHead, score: number, isSuccess: boolean, sign: 1 | -1): void {
    if (!this.database.get("SELECT 1 FROM runs WHERE id = ? AND samples > 1", run)) {
      this.#group(run, addScore(NO_SCORES, score, isSuccess), sign);
      return;
    }
    const before =
      this.database.get<TaskScores>(
        "SELECT * FROM task_scores WHERE run = ? AND task_index = ?",
        run,
        task_index,
      ) ?? NO_SCORES;
    const after = addScore(before, score, isSuccess, sign);
    this.database.run(
      "INSERT OR REPLACE INTO task_scores VALUES (?, ?, ?, ?, ?, ?, ?)",
      ...[
        run,
        task_index,
        after.scored,
        after.passes,
        after.successes,
        after.reward_sum,
        after.score_square_sum,
      ],
    );
    if (isUniform(before) !== isUniform(after))
      this.#remark(run, "training", "", "uniform", isUniform(after) ? 1 : -1, 1);
    this.#group(run, before, -1);
    this.#group(run, after, 1);
  }

  #group(run: number, { scored, passes, successes, reward_sum }: TaskScores, sign: 1 | -1): void {
    if (scored === 0) return;
    // An emptied group starts again from nothing, so that no rounding is left behind in it.
    this.database.run(
      `INSERT INTO score_groups VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
         tasks = tasks + excluded.tasks,
         reward_sum = iif(tasks + excluded.tasks = 0, 0, ifnull(reward_sum + excluded.reward_sum, 0)),
         reward_square_sum =
           iif(tasks + excluded.tasks = 0, 0, ifnull(reward_square_sum + excluded.reward_square_sum, 0))`,
      ...[run, scored, passes, successes, sign, sign * reward_sum, sign * reward_sum ** 2],
    );
  }

  #remark(run: number, kind: RemarkKind, reason: string, text: string, sign: 1 | -1, value = 0): void {
    this.database.run(
      `INSERT INTO remarks VALUES (?, ?, ?, ?, ?, ?)
       ON CONFLICT DO UPDATE SET count = count + excluded.count, sum = ifnull(sum + excluded.sum, 0)`,
      ...[run, kind, reason, text, sign, sign * value],
    );
  }
}

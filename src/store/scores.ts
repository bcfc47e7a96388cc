import { lastLineOf, patternOf } from "../scoring/last-line.js";
import type { Report } from "../scoring/report.js";
import { addScore, isUniform, NO_SCORES, type TaskGroup, type TaskScores } from "../scoring/task-scores.js";
import { type Measure, needsRewards, scoreIn } from "../scoring/verdict.js";
import type { Database } from "./database.js";
import type { Jobs } from "./jobs.js";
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
  constructor(
    private readonly database: Database,
    private readonly jobs: Jobs,
  ) {}

  /** Gives a report the score that it has in its run. It may change the run's measure, so it comes before `count`. */
  scored({ run, is_train }: RolloutHead, report: Report): Report {
    const before = this.#measureOf(run);
    const measure = needsRewards(report, is_train === 1) ? "reward" : before;
    if (measure !== before) this.#measureByReward(run);
    return { ...report, score: scoreIn(measure, report) };
  }

  /** Adds an ending to the sums, or takes it out. */
  count(head: RolloutHead, report: Report, sign: 1 | -1): void {
    const { run } = head;
    const pattern = patternOfReport(report);
    if (pattern !== null) this.#remark(run, "line", report.reason ?? "", pattern, sign);
    const { warnings, truncated_calls, refused_calls, merging } = report.details;
    for (const warning of new Set(warnings)) this.#remark(run, "warning", "", warning, sign);
    if (truncated_calls) this.#remark(run, "answers", "", "truncated", sign);
    if (refused_calls) this.#remark(run, "answers", "", "refused", sign);

    if (report.score === null) return;
    this.#score(head, report.score, sign);
    this.jobs.count(head, report, sign);
    for (const [name, value] of Object.entries(report.rewards ?? {}))
      this.#remark(run, "reward", "", name, sign, value);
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

  #measureOf(run: number): Measure {
    return (
      this.database.get<{ measure: Measure }>("SELECT measure FROM runs WHERE id = ?", run)?.measure ??
      "reward"
    );
  }

  /** No rollout so far has a reward, so every score becomes 0. A run never goes back. */
  #measureByReward(run: number): void {
    for (const sql of [
      "UPDATE runs SET measure = 'reward' WHERE id = @run",
      "UPDATE rollouts SET score = 0 WHERE run = @run AND score = 1",
      "UPDATE timeline SET score_sum = 0 WHERE run = @run",
      "UPDATE job_steps SET score_sum = 0, uniform_groups = groups WHERE run = @run",
      "UPDATE task_scores SET passes = 0, score_sum = 0, score_square_sum = 0 WHERE run = @run",
      `REPLACE INTO score_groups SELECT run, scored, 0, sum(tasks), 0, 0 FROM score_groups
       WHERE run = @run GROUP BY scored`,
      "DELETE FROM score_groups WHERE run = @run AND passes > 0",
      `REPLACE INTO remarks SELECT run, 'training', '', 'uniform', count(*), count(*) FROM task_scores
       WHERE run = @run AND scored > 1 GROUP BY run`,
    ])
      this.database.run(sql, { run });
  }

  #score(head: RolloutHead, score: number, sign: 1 | -1): void {
    const { run, task_index } = head;
    if (!this.database.get("SELECT 1 FROM runs WHERE id = ? AND samples > 1", run)) {
      this.#group(run, addScore(NO_SCORES, score), sign);
      return;
    }
    const before =
      this.database.get<TaskScores>(
        "SELECT * FROM task_scores WHERE run = ? AND task_index = ?",
        run,
        task_index,
      ) ?? NO_SCORES;
    const after = addScore(before, score, sign);
    this.database.run(
      "INSERT OR REPLACE INTO task_scores VALUES (?, ?, ?, ?, ?, ?)",
      ...[run, task_index, after.scored, after.passes, after.score_sum, after.score_square_sum],
    );
    if (isUniform(before) !== isUniform(after))
      this.#remark(run, "training", "", "uniform", isUniform(after) ? 1 : -1, 1);
    this.jobs.add(head, {
      groups: Number(after.scored > 1) - Number(before.scored > 1),
      uniform_groups: Number(isUniform(after)) - Number(isUniform(before)),
    });
    this.#group(run, before, -1);
    this.#group(run, after, 1);
  }

  #group(run: number, { scored, passes, score_sum }: TaskScores, sign: 1 | -1): void {
    if (scored === 0) return;
    // An emptied group starts again from nothing, so that no rounding is left behind in it.
    this.database.run(
      `INSERT INTO score_groups VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
         tasks = tasks + excluded.tasks,
         score_sum = iif(tasks + excluded.tasks = 0, 0, ifnull(score_sum + excluded.score_sum, 0)),
         task_square_sum =
           iif(tasks + excluded.tasks = 0, 0, ifnull(task_square_sum + excluded.task_square_sum, 0))`,
      ...[run, scored, passes, sign, sign * score_sum, sign * score_sum ** 2],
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

import type { JobCurves, JobPoint, JobSummary } from "../schemas/job.js";
import type { Report } from "../scoring/report.js";
import type { Database } from "./database.js";
import type { RolloutHead } from "./rows.js";

const SUMS = [
  ...["scored", "score_sum", "tokens_sum", "length_sum", "spanned_sum"],
  ...["groups", "uniform_groups", "taken", "staleness_sum"],
] as const;

const ADD = `INSERT INTO job_steps (run, step, job, is_train, ${SUMS})
  SELECT id, ?, job, ?${", ?".repeat(SUMS.length)} FROM runs WHERE id = ? AND job IS NOT NULL
  ON CONFLICT DO UPDATE SET ${SUMS.map((name) => `${name} = ifnull(${name} + excluded.${name}, 0)`)}`;

/** Its latest steps, of which nothing is taken yet, have no staleness. */
const IS_STREAM = `taken > 0 OR
  (SELECT taken > 0 FROM job_steps AS first WHERE first.run = job_steps.run ORDER BY first.step LIMIT 1)`;

/** SQLite makes null of a division by zero. */
const POINTS = `SELECT step, json_group_array((SELECT name FROM runs WHERE id = run)) AS runs, sum(scored) AS scored,
    total(score_sum) / sum(scored) AS score, total(tokens_sum) / sum(scored) AS tokens,
    total(length_sum) / sum(scored) AS length, total(uniform_groups) / sum(groups) AS no_signal,
    iif(max(${IS_STREAM}), total(staleness_sum) / sum(taken), total(spanned_sum) / sum(scored)) AS staleness
  FROM job_steps INDEXED BY job_steps_by_job WHERE job = ? AND is_train = ? GROUP BY step`;

/** The curves of training jobs, kept as sums so that none needs a rollout read. */
export class Jobs {
  constructor(private readonly database: Database) {}

  /** Adds a scored ending to its step, or takes it out. */
  count(head: RolloutHead, { score, details }: Report, sign: 1 | -1): void {
    this.add(head, {
      scored: sign,
      score_sum: sign * (score ?? 0),
      tokens_sum: sign * (details.completion_tokens ?? 0),
      length_sum: sign * (details.longest_call_tokens ?? 0),
      spanned_sum: sign * ((details.end_policy_version ?? 0) - (details.policy_version ?? 0)),
    });
  }

  /** To the step of this rollout, if it has one. */
  add({ run, step, is_train }: RolloutHead, sums: Partial<Record<(typeof SUMS)[number], number>>): void {
    if (step !== null) this.database.run(ADD, step, is_train, ...SUMS.map((name) => sums[name] ?? 0), run);
  }

  /** Undefined if there is no such job. */
  curves(name: string): JobCurves | undefined {
    if (!this.database.get("SELECT 1 FROM jobs WHERE name = ?", name)) return undefined;
    const curve = (isTrain: number): JobPoint[] => this.#points("ORDER BY step", name, isTrain);
    return { name, training: curve(1), validation: curve(0) };
  }

  /** The one with the newest run first. */
  all(): JobSummary[] {
    const latest = (name: string, isTrain: number): JobPoint | null =>
      this.#points("ORDER BY step DESC LIMIT 1", name, isTrain)[0] ?? null;
    return this.database
      .all<Pick<JobSummary, "name" | "runs">>(
        "SELECT name, runs FROM jobs ORDER BY (SELECT max(id) FROM runs WHERE job = jobs.name) DESC",
      )
      .map((job) => ({ ...job, training: latest(job.name, 1), validation: latest(job.name, 0) }));
  }

  #points(order: string, job: string, isTrain: number): JobPoint[] {
    return this.database
      .all<Omit<JobPoint, "runs"> & { runs: string }>(`${POINTS} ${order}`, job, isTrain)
      .map((point) => ({ ...point, runs: JSON.parse(point.runs).filter(Boolean) }));
  }
}

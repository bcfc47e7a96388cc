import type Sqlite from "better-sqlite3";
import { lastLineOf, patternOf } from "../../scoring/last-line.js";
import { isUniform, NO_SCORES } from "../../scoring/task-scores.js";

/** Format 1 had only the error's words. */
const REASON_CODES = `
  UPDATE rollouts SET reason = CASE
    WHEN error_message LIKE '%cleanup not confirmed' THEN 'cleanup_unconfirmed'
    WHEN error_message LIKE '%last model call failed%' THEN 'model_error'
    WHEN error_message LIKE 'setup failed%' THEN 'setup_failed'
    WHEN fault = 'infrastructure' THEN CASE
      WHEN cause IN ('cancelled', 'shutdown') THEN cause
      WHEN cause = 'lost' THEN 'controller_lost'
      WHEN error_message LIKE '%check failed%' THEN 'check_broken'
      WHEN error_message LIKE '% is full%' OR error_message LIKE '%could not write%' THEN 'disk_full'
      ELSE 'agent_not_started' END
    WHEN cause IN ('exit', 'signal', 'timeout', 'memory', 'processes') THEN 'agent_' || cause
    ELSE 'agent_failed' END
  WHERE state = 'failed';
  UPDATE rollouts SET reward = NULL WHERE finished_at IS NULL AND reward IS NOT NULL;
  DELETE FROM tallies WHERE count = 0;
`;

const TABLES = `
  -- Only for runs that sample a task more than once.
  CREATE TABLE task_scores (
    run INTEGER, task_index INTEGER,
    scored     INTEGER NOT NULL,
    passes     INTEGER NOT NULL,
    successes  INTEGER NOT NULL,
    reward_sum REAL NOT NULL,
    score_square_sum REAL NOT NULL,
    PRIMARY KEY (run, task_index)
  ) STRICT, WITHOUT ROWID;

  -- Tasks with the same counts, which is all that a mean, its error and pass@k need.
  CREATE TABLE score_groups (
    run INTEGER, scored INTEGER, passes INTEGER, successes INTEGER,
    tasks             INTEGER NOT NULL,
    reward_sum        REAL NOT NULL,
    reward_square_sum REAL NOT NULL, -- of each task's sum
    PRIMARY KEY (run, scored, passes, successes)
  ) STRICT, WITHOUT ROWID;

  -- Whatever else is counted by its text: last lines, warnings and named rewards.
  CREATE TABLE remarks (
    run INTEGER, kind TEXT, reason TEXT, text TEXT,
    count INTEGER NOT NULL,
    sum   REAL NOT NULL,
    PRIMARY KEY (run, kind, reason, text)
  ) STRICT, WITHOUT ROWID;
  CREATE INDEX remarks_by_count ON remarks (run, kind, count);

  ALTER TABLE rollouts ADD COLUMN pattern TEXT; -- of its last line, if it failed or scored 0
  CREATE INDEX rollouts_by_pattern ON rollouts (run, pattern, reason, is_retried) WHERE pattern IS NOT NULL;
`;

const COUNTS = "NOT is_retried AND finished_at IS NOT NULL AND fault != 'infrastructure'";

const FILL = `
  INSERT INTO task_scores
  SELECT run, ifnull(task_index, -seq), count(*), total(reward >= 1), total(state = 'succeeded'), total(reward),
    total(reward * reward)
  FROM rollouts WHERE ${COUNTS} GROUP BY 1, 2;
  INSERT INTO score_groups
  SELECT run, scored, passes, successes, count(*), total(reward_sum), total(reward_sum * reward_sum)
  FROM task_scores GROUP BY 1, 2, 3, 4;
  DELETE FROM task_scores WHERE run NOT IN (SELECT id FROM runs WHERE samples > 1);
  INSERT INTO remarks SELECT run, 'training', '', 'uniform', count(*), count(*) FROM task_scores
  WHERE is_uniform(scored, reward_sum, score_square_sum) GROUP BY run;

  -- Of what a trainer has deleted only the sums are left, so each of those is taken to have scored their mean.
  INSERT INTO score_groups
  SELECT 0, 1, 0, is_success, count, sum, sum * sum / count FROM (
    SELECT state = 'succeeded' AS is_success, sum(deleted) AS count, total(reward_sum) - (
      SELECT total(reward) FROM rollouts WHERE run = 0 AND state = tallies.state) AS sum
    FROM tallies WHERE run = 0 AND state IN ('succeeded', 'failed') AND fault != 'infrastructure' GROUP BY state
  ) WHERE count > 0
  ON CONFLICT DO UPDATE SET tasks = tasks + excluded.tasks, reward_sum = reward_sum + excluded.reward_sum,
    reward_square_sum = reward_square_sum + excluded.reward_square_sum;

  UPDATE rollouts SET pattern = pattern_of(report, reason, reward) FROM reports
  WHERE rollout = seq AND (state = 'failed' OR reward = 0);
  INSERT INTO remarks SELECT run, 'line', reason, pattern, count(*), 0 FROM rollouts
  WHERE pattern IS NOT NULL AND NOT is_retried GROUP BY run, reason, pattern;
  INSERT INTO remarks SELECT run, 'warning', '', value, count(*), 0
  FROM rollouts JOIN reports ON rollout = seq, json_each(report, '$.details.warnings')
  WHERE NOT is_retried GROUP BY run, value;
`;

/** Adds a last try to its second, minute and hour, or takes it out. */
const plot = (row: "OLD" | "NEW", sign: 1 | -1): string => `
  INSERT INTO timeline SELECT
    ${row}.run, column1, CAST(${row}.finished_at / column1 AS INTEGER) * column1,
    ${sign} * (${row}.state = 'succeeded'), ${sign} * (${row}.state = 'failed'),
    ${sign} * (${row}.fault != 'infrastructure'), ${sign} * ifnull(${row}.reward, 0),
    ${sign} * (${row}.duration_ms IS NOT NULL), ${sign} * ifnull(${row}.duration_ms, 0)
  FROM (VALUES (1), (60), (3600)) WHERE ${row}.finished_at IS NOT NULL AND NOT ${row}.is_retried
  ON CONFLICT DO UPDATE SET
    succeeded = succeeded + excluded.succeeded, failed = failed + excluded.failed,
    scored = scored + excluded.scored, reward_sum = ifnull(reward_sum + excluded.reward_sum, 0),
    durations = durations + excluded.durations,
    duration_ms_sum = ifnull(duration_ms_sum + excluded.duration_ms_sum, 0);`;

/** A run's plots are drawn again. The queue's cannot be, since a trainer deletes what it has read. */
const TIMELINE = `
  ALTER TABLE timeline RENAME COLUMN rewards TO scored;
  DELETE FROM timeline WHERE run != 0;
  INSERT INTO timeline SELECT run, column1, CAST(finished_at / column1 AS INTEGER) * column1,
    total(state = 'succeeded'), total(state = 'failed'), total(fault != 'infrastructure'), total(reward),
    count(duration_ms), total(duration_ms)
  FROM rollouts, (VALUES (1), (60), (3600))
  WHERE run != 0 AND finished_at IS NOT NULL AND NOT is_retried GROUP BY 1, 2, 3;

  CREATE TRIGGER plot_changed AFTER UPDATE OF finished_at, reward, duration_ms, is_retried ON rollouts
  WHEN NEW.finished_at IS NOT NULL
  BEGIN ${plot("OLD", -1)} ${plot("NEW", 1)} END;
`;

/** Reasons become codes, and the sums gain what the whole summary needs. */
export function migrateScores(sqlite: Sqlite.Database): void {
  sqlite.function("pattern_of", (report: string, reason: string, reward: number | null) =>
    patternOf(lastLineOf({ ...JSON.parse(report), reason: reason || null, reward }) ?? ""),
  );
  sqlite.function("is_uniform", (scored: number, score_sum: number, score_square_sum: number) =>
    Number(isUniform({ ...NO_SCORES, scored, score_sum, score_square_sum })),
  );
  sqlite.exec(`DROP TRIGGER plot_changed; ${REASON_CODES} ${TABLES} ${FILL} ${TIMELINE}`);
}

const BY_SUCCESS = "run IN (SELECT id FROM runs WHERE measure = 'success')";

/** Adds a last try to its second, minute and hour, or takes it out. */
const plot = (row: "OLD" | "NEW", sign: 1 | -1): string => `
  INSERT INTO timeline SELECT
    ${row}.run, column1, CAST(${row}.finished_at / column1 AS INTEGER) * column1,
    ${sign} * (${row}.state = 'succeeded'), ${sign} * (${row}.state = 'failed'),
    ${sign} * (${row}.score IS NOT NULL), ${sign} * ifnull(${row}.score, 0),
    ${sign} * (${row}.duration_ms IS NOT NULL), ${sign} * ifnull(${row}.duration_ms, 0)
  FROM (VALUES (1), (60), (3600)) WHERE ${row}.finished_at IS NOT NULL AND NOT ${row}.is_retried
  ON CONFLICT DO UPDATE SET
    succeeded = succeeded + excluded.succeeded, failed = failed + excluded.failed,
    scored = scored + excluded.scored, score_sum = ifnull(score_sum + excluded.score_sum, 0),
    durations = durations + excluded.durations,
    duration_ms_sum = ifnull(duration_ms_sum + excluded.duration_ms_sum, 0);`;

/** Each rollout has its score, and the sums are of scores. Before, they were of rewards and of successes. */
export const SCORES = `
  DROP TRIGGER plot_changed;

  ALTER TABLE runs ADD COLUMN measure TEXT NOT NULL DEFAULT 'success';
  UPDATE runs SET measure = 'reward'
  WHERE EXISTS (SELECT 1 FROM tallies WHERE run = runs.id AND rewards > 0 AND NOT is_retried)
    OR EXISTS (SELECT 1 FROM rollouts WHERE run = runs.id AND is_train AND finished_at IS NOT NULL);

  ALTER TABLE rollouts ADD COLUMN score REAL;
  UPDATE rollouts SET score = ifnull(reward, state = 'succeeded' AND ${BY_SUCCESS})
  WHERE finished_at IS NOT NULL AND fault != 'infrastructure';
  DROP INDEX rollouts_by_reward;

  UPDATE task_scores SET passes = successes, reward_sum = successes, score_square_sum = successes WHERE ${BY_SUCCESS};
  ALTER TABLE task_scores DROP COLUMN successes;
  ALTER TABLE task_scores RENAME COLUMN reward_sum TO score_sum;
  DELETE FROM remarks WHERE kind = 'training' AND text = 'uniform' AND ${BY_SUCCESS};
  INSERT INTO remarks SELECT run, 'training', '', 'uniform', count(*), count(*) FROM task_scores
  WHERE scored > 1 AND passes IN (0, scored) AND ${BY_SUCCESS} GROUP BY run;

  ALTER TABLE score_groups RENAME TO old_groups;
  CREATE TABLE score_groups (
    run INTEGER, scored INTEGER, passes INTEGER,
    tasks           INTEGER NOT NULL,
    score_sum       REAL NOT NULL,
    task_square_sum REAL NOT NULL, -- of each task's sum
    PRIMARY KEY (run, scored, passes)
  ) STRICT, WITHOUT ROWID;
  INSERT INTO score_groups SELECT run, scored, passes, sum(tasks), total(reward_sum), total(reward_square_sum)
  FROM old_groups WHERE NOT ${BY_SUCCESS} GROUP BY 1, 2, 3;
  INSERT INTO score_groups
  SELECT run, scored, successes, sum(tasks), total(tasks * successes), total(tasks * successes * successes)
  FROM old_groups WHERE ${BY_SUCCESS} GROUP BY 1, 2, 3;
  DROP TABLE old_groups;

  ALTER TABLE timeline RENAME COLUMN reward_sum TO score_sum;
  UPDATE timeline SET score_sum = min(succeeded, scored) WHERE ${BY_SUCCESS};
  -- Not for a score alone: that changes only for a whole run, whose plots are then cleared at once.
  CREATE TRIGGER plot_changed AFTER UPDATE OF finished_at, reward, duration_ms, is_retried ON rollouts
  WHEN NEW.finished_at IS NOT NULL
  BEGIN ${plot("OLD", -1)} ${plot("NEW", 1)} END;

  CREATE INDEX rollouts_by_score ON rollouts (run, score) WHERE score IS NOT NULL;
`;

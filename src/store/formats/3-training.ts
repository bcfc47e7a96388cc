/** Training jobs, and the model address that one rollout may have. */
export const TRAINING = `
  ALTER TABLE runs ADD COLUMN job TEXT;
  CREATE INDEX runs_by_job ON runs (job);
  -- A trainer may start a run for each step, so no controller's look for work may read every run.
  CREATE INDEX tallies_unfinished ON tallies (state, run) WHERE state IN ('queuing', 'running') AND count > 0;

  ALTER TABLE rollouts ADD COLUMN model_url TEXT;
  ALTER TABLE rollouts ADD COLUMN step INTEGER; -- null unless its run has a job
  CREATE INDEX rollouts_by_step ON rollouts (run, step) WHERE step IS NOT NULL;

  CREATE TABLE jobs (name TEXT PRIMARY KEY, runs INTEGER NOT NULL) STRICT, WITHOUT ROWID;
  CREATE TRIGGER job_run_added AFTER INSERT ON runs WHEN NEW.job IS NOT NULL BEGIN
    INSERT INTO jobs VALUES (NEW.job, 1) ON CONFLICT DO UPDATE SET runs = runs + 1;
  END;
  CREATE TRIGGER job_run_removed AFTER DELETE ON runs WHEN OLD.job IS NOT NULL BEGIN
    UPDATE jobs SET runs = runs - 1 WHERE name = OLD.job;
    DELETE FROM jobs WHERE name = OLD.job AND runs = 0;
  END;

  -- Sums over the scored last tries of one run at one step.
  CREATE TABLE job_steps (
    run INTEGER, step INTEGER,
    job            TEXT NOT NULL,
    is_train       INTEGER NOT NULL,
    scored         INTEGER NOT NULL,
    score_sum      REAL NOT NULL,
    tokens_sum     INTEGER NOT NULL, -- sampled
    length_sum     INTEGER NOT NULL, -- of each rollout's longest call
    spanned_sum    INTEGER NOT NULL, -- updates between a rollout's first answer and its last
    groups         INTEGER NOT NULL, -- tasks with several scores
    uniform_groups INTEGER NOT NULL,
    taken          INTEGER NOT NULL, -- groups that a trainer has said it took
    staleness_sum  INTEGER NOT NULL, -- of those
    PRIMARY KEY (run, step)
  ) STRICT, WITHOUT ROWID;
  CREATE INDEX job_steps_by_job ON job_steps (job, is_train, step);
`;

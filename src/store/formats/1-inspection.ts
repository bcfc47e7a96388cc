const FAILURES_KEPT = 50;

/** What lets people sort a million rollouts, and see failures that a trainer has already deleted. */
export const INSPECTION = `
  CREATE INDEX rollouts_by_duration ON rollouts (run, duration_ms) WHERE duration_ms IS NOT NULL;
  CREATE INDEX rollouts_by_reward ON rollouts (run, reward) WHERE reward IS NOT NULL;
  CREATE INDEX logs_by_id ON logs (id);

  -- The latest of each run, and every one whose cleanup is unconfirmed.
  CREATE TABLE failures (
    run         INTEGER,
    finished_at REAL,
    id          TEXT,
    error       TEXT,
    is_unclean  INTEGER NOT NULL,
    PRIMARY KEY (run, finished_at, id)
  ) STRICT, WITHOUT ROWID;
  CREATE INDEX failures_unclean ON failures (finished_at) WHERE is_unclean;

  CREATE TRIGGER failure_noted AFTER UPDATE OF state, is_unclean ON rollouts
  WHEN NEW.state = 'failed' AND NEW.finished_at IS NOT NULL BEGIN
    INSERT OR REPLACE INTO failures
      VALUES (NEW.run, NEW.finished_at, NEW.id, substr(NEW.error_message, 1, 500), NEW.is_unclean);
    DELETE FROM failures WHERE run = NEW.run AND NOT is_unclean AND (finished_at, id) = (
      SELECT finished_at, id FROM failures WHERE run = NEW.run
      ORDER BY finished_at DESC LIMIT 1 OFFSET ${FAILURES_KEPT});
  END;
`;

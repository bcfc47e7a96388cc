/** What controllers and runs keep beside the rollouts. A `queue` is a run or a gateway's address. */
export const LAUNCHES = `
  -- Tickets that are not yet settled. There are never many more than there are slots.
  CREATE TABLE ledger (
    token          TEXT PRIMARY KEY,
    queue          TEXT NOT NULL,
    id             TEXT NOT NULL,
    owner          TEXT NOT NULL, -- the name of a lock that its controller holds
    launched_at_ms INTEGER,
    cause          TEXT,
    report         TEXT
  ) STRICT, WITHOUT ROWID;

  -- Every id that was ever launched. It outlives the rollout, and is never pruned.
  CREATE TABLE launches (
    queue TEXT,
    id    TEXT,
    PRIMARY KEY (queue, id)
  ) STRICT, WITHOUT ROWID;

  -- An agent can read its own rollout, so a task with hidden fields stands whole only here.
  CREATE TABLE whole_tasks (
    rollout INTEGER PRIMARY KEY REFERENCES rollouts ON DELETE CASCADE,
    input   TEXT NOT NULL
  ) STRICT;

  -- The log files of finished rollouts, in the order in which the total cap removes them.
  CREATE TABLE logs (
    is_failed INTEGER,
    kept_at   REAL,
    id        TEXT,
    bytes     INTEGER NOT NULL,
    PRIMARY KEY (is_failed, kept_at, id)
  ) STRICT, WITHOUT ROWID;
  CREATE TABLE logs_total (bytes INTEGER NOT NULL) STRICT;
  INSERT INTO logs_total VALUES (0);
`;

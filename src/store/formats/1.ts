import { INSPECTION } from "./1-inspection.js";
import { LAUNCHES } from "./1-launches.js";
import { TALLIES } from "./1-tallies.js";

/** Times are seconds since the epoch, as on the wire. */
const ROLLOUTS = `
  CREATE TABLE runs (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    name       TEXT NOT NULL UNIQUE,
    total      INTEGER NOT NULL,
    spec       TEXT NOT NULL,
    created_at REAL NOT NULL
  ) STRICT;

  CREATE TABLE rollouts (
    seq              INTEGER PRIMARY KEY AUTOINCREMENT,
    id               TEXT NOT NULL UNIQUE,
    run              INTEGER NOT NULL, -- 0 for the gateway's queue
    task_index       INTEGER,
    sample           INTEGER,
    try              INTEGER,
    is_retried       INTEGER NOT NULL DEFAULT 0, -- a later try stands in its place
    is_train         INTEGER NOT NULL,
    state            TEXT NOT NULL DEFAULT 'queuing',
    version          INTEGER NOT NULL DEFAULT 1,
    created_at       REAL NOT NULL,
    updated_at       REAL NOT NULL,
    started_at       REAL,
    finished_at      REAL,
    k8s_job_name     TEXT,
    last_attempt_id  TEXT,
    error_message    TEXT,
    claim_token      TEXT,
    controller       TEXT,
    is_adopted       INTEGER NOT NULL DEFAULT 0, -- handed over from an earlier claim
    is_cancelling    INTEGER NOT NULL DEFAULT 0,
    finish_position  INTEGER, -- in the gateway's log of endings
    -- Copied from the report, to filter, sort and tally by. Empty text means none.
    cause            TEXT NOT NULL DEFAULT '',
    fault            TEXT NOT NULL DEFAULT '',
    reason           TEXT NOT NULL DEFAULT '',
    reward           REAL,
    duration_ms      REAL,
    leftovers        INTEGER NOT NULL DEFAULT 0,
    is_unclean       INTEGER NOT NULL DEFAULT 0
  ) STRICT;
  CREATE INDEX rollouts_by_state ON rollouts (run, state);
  CREATE INDEX rollouts_by_task ON rollouts (run, task_index, sample, try) WHERE task_index IS NOT NULL;
  CREATE INDEX rollouts_by_finish ON rollouts (finish_position) WHERE finish_position IS NOT NULL;
  CREATE INDEX rollouts_by_reason ON rollouts (run, reason) WHERE state = 'failed';
  CREATE INDEX rollouts_unclean ON rollouts (run) WHERE is_unclean;

  -- Large values stand apart, so that a change of state does not rewrite them.
  CREATE TABLE payloads (
    rollout  INTEGER PRIMARY KEY REFERENCES rollouts ON DELETE CASCADE,
    config   TEXT, -- null for the default
    metadata TEXT,
    input    TEXT NOT NULL
  ) STRICT;

  CREATE TABLE reports (
    rollout INTEGER PRIMARY KEY REFERENCES rollouts ON DELETE CASCADE,
    report  TEXT NOT NULL
  ) STRICT;

  CREATE TABLE leases (
    rollout    INTEGER PRIMARY KEY REFERENCES rollouts ON DELETE CASCADE,
    lease_ms   INTEGER NOT NULL,
    on_expiry  TEXT NOT NULL,
    expires_at REAL -- null once it has expired and waits to be handed over
  ) STRICT;
  CREATE INDEX leases_by_expiry ON leases (expires_at);
`;

const GATEWAY = `
  CREATE TABLE events (
    seq        INTEGER PRIMARY KEY AUTOINCREMENT,
    rollout    INTEGER NOT NULL REFERENCES rollouts ON DELETE CASCADE,
    attempt_id TEXT NOT NULL,
    event_type TEXT NOT NULL,
    timestamp  REAL NOT NULL,
    data       TEXT NOT NULL
  ) STRICT;
  CREATE INDEX events_by_attempt ON events (rollout, attempt_id);

  CREATE TABLE activity (
    rollout                 INTEGER PRIMARY KEY REFERENCES rollouts ON DELETE CASCADE,
    reward                  REAL,
    calls                   INTEGER NOT NULL DEFAULT 0,
    prompt_tokens           INTEGER NOT NULL DEFAULT 0,
    completion_tokens       INTEGER NOT NULL DEFAULT 0,
    last_status             INTEGER,
    calls_without_token_ids INTEGER NOT NULL DEFAULT 0
  ) STRICT;

  CREATE TABLE models (
    model    TEXT NOT NULL,
    endpoint TEXT NOT NULL,
    version  INTEGER NOT NULL,
    PRIMARY KEY (model, endpoint)
  ) STRICT, WITHOUT ROWID;

  CREATE TABLE controllers (
    id           TEXT PRIMARY KEY,
    host         TEXT NOT NULL,
    runner       TEXT NOT NULL,
    slots        INTEGER NOT NULL,
    running      INTEGER NOT NULL,
    last_contact REAL NOT NULL
  ) STRICT;

  -- One row: what the gateway must remember through a restart.
  CREATE TABLE gateway (
    finished        INTEGER NOT NULL, -- length of the log of endings
    finished_before INTEGER NOT NULL, -- its length at the last fresh start
    secret          TEXT NOT NULL, -- signs agents' keys
    pause           TEXT -- JSON, or null when the proxy is not paused
  ) STRICT;
  INSERT INTO gateway VALUES (0, 0, hex(randomblob(32)), NULL);
`;

export const FORMAT_1 = [ROLLOUTS, GATEWAY, TALLIES, LAUNCHES, INSPECTION].join("");

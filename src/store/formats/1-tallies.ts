type Row = "OLD" | "NEW";

/** Adds a rollout to its group, or takes it out. */
const tally = (row: Row, sign: 1 | -1): string => `
  INSERT INTO tallies VALUES (
    ${row}.run, ${row}.state, ${row}.cause, ${row}.fault, ${row}.reason, ${row}.is_retried, ${sign}, 0,
    ${sign} * (${row}.reward IS NOT NULL), ${sign} * ifnull(${row}.reward, 0),
    ${sign} * (${row}.duration_ms IS NOT NULL), ${sign} * ifnull(${row}.duration_ms, 0),
    ${sign} * ${row}.leftovers
  ) ON CONFLICT DO UPDATE SET
    count = count + excluded.count,
    rewards = rewards + excluded.rewards, reward_sum = ifnull(reward_sum + excluded.reward_sum, 0),
    durations = durations + excluded.durations,
    duration_ms_sum = ifnull(duration_ms_sum + excluded.duration_ms_sum, 0),
    leftovers = leftovers + excluded.leftovers;`;

/** Adds a finished rollout to its second, minute and hour, or takes it out. */
const plot = (row: Row, sign: 1 | -1): string => `
  INSERT INTO timeline SELECT
    ${row}.run, column1, CAST(${row}.finished_at / column1 AS INTEGER) * column1,
    ${sign} * (${row}.state = 'succeeded'), ${sign} * (${row}.state = 'failed'),
    ${sign} * (${row}.reward IS NOT NULL), ${sign} * ifnull(${row}.reward, 0),
    ${sign} * (${row}.duration_ms IS NOT NULL), ${sign} * ifnull(${row}.duration_ms, 0)
  FROM (VALUES (1), (60), (3600)) WHERE ${row}.finished_at IS NOT NULL
  ON CONFLICT DO UPDATE SET
    succeeded = succeeded + excluded.succeeded, failed = failed + excluded.failed,
    rewards = rewards + excluded.rewards, reward_sum = ifnull(reward_sum + excluded.reward_sum, 0),
    durations = durations + excluded.durations,
    duration_ms_sum = ifnull(duration_ms_sum + excluded.duration_ms_sum, 0);`;

/**
 * Sums that make an overview cost the same however many rollouts there are. Triggers keep them, so no write
 * can forget to. A trainer deletes each rollout once it has read it, so a finished one stays counted.
 */
export const TALLIES = `
  CREATE TABLE tallies (
    run INTEGER, state TEXT, cause TEXT, fault TEXT, reason TEXT, is_retried INTEGER,
    count           INTEGER NOT NULL,
    deleted         INTEGER NOT NULL, -- of those counted
    rewards         INTEGER NOT NULL,
    reward_sum      REAL NOT NULL,
    durations       INTEGER NOT NULL,
    duration_ms_sum REAL NOT NULL,
    leftovers       REAL NOT NULL,
    PRIMARY KEY (run, state, cause, fault, reason, is_retried)
  ) STRICT, WITHOUT ROWID;

  CREATE TABLE timeline (
    run INTEGER, width_seconds INTEGER, start INTEGER,
    succeeded       INTEGER NOT NULL,
    failed          INTEGER NOT NULL,
    rewards         INTEGER NOT NULL,
    reward_sum      REAL NOT NULL,
    durations       INTEGER NOT NULL,
    duration_ms_sum REAL NOT NULL,
    PRIMARY KEY (run, width_seconds, start)
  ) STRICT, WITHOUT ROWID;

  CREATE TABLE model_tallies (
    run               INTEGER PRIMARY KEY,
    calls             INTEGER NOT NULL,
    failed_calls      INTEGER NOT NULL,
    prompt_tokens     INTEGER NOT NULL,
    completion_tokens INTEGER NOT NULL,
    latency_ms_sum    REAL NOT NULL
  ) STRICT;

  CREATE TRIGGER tally_created AFTER INSERT ON rollouts BEGIN ${tally("NEW", 1)} END;

  CREATE TRIGGER tally_changed
  AFTER UPDATE OF state, cause, fault, reason, is_retried, reward, duration_ms, leftovers ON rollouts
  BEGIN ${tally("OLD", -1)} ${tally("NEW", 1)} END;

  CREATE TRIGGER plot_changed AFTER UPDATE OF finished_at, reward, duration_ms ON rollouts
  WHEN NEW.finished_at IS NOT NULL
  BEGIN ${plot("OLD", -1)} ${plot("NEW", 1)} END;

  CREATE TRIGGER tally_withdrawn AFTER DELETE ON rollouts WHEN OLD.finished_at IS NULL
  BEGIN ${tally("OLD", -1)} END;

  CREATE TRIGGER tally_deleted AFTER DELETE ON rollouts WHEN OLD.finished_at IS NOT NULL BEGIN
    UPDATE tallies SET deleted = deleted + 1
    WHERE (run, state, cause, fault, reason, is_retried)
      = (OLD.run, OLD.state, OLD.cause, OLD.fault, OLD.reason, OLD.is_retried);
  END;
`;

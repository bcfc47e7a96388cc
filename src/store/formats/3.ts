import type { Migration } from "../database.js";
import { migrateLedger } from "./3-evidence.js";
import { SCORES } from "./3-scores.js";
import { TRAINING } from "./3-training.js";

/** What a run's cost needs. */
const USAGE = `
  ALTER TABLE model_tallies ADD COLUMN cached_tokens INTEGER NOT NULL DEFAULT 0;
  ALTER TABLE model_tallies ADD COLUMN cache_write_tokens INTEGER NOT NULL DEFAULT 0;
  UPDATE model_tallies SET cached_tokens = (
    SELECT ifnull(sum(of_calls ->> 'cached_tokens'), 0) FROM rollouts JOIN activity ON rollout = seq
    WHERE rollouts.run = model_tallies.run);

  ALTER TABLE model_tallies ADD COLUMN control_calls INTEGER NOT NULL DEFAULT 0;
  ALTER TABLE model_tallies ADD COLUMN control_prompt_tokens INTEGER NOT NULL DEFAULT 0;
  ALTER TABLE model_tallies ADD COLUMN control_completion_tokens INTEGER NOT NULL DEFAULT 0;
  ALTER TABLE model_tallies ADD COLUMN control_unreported_tokens INTEGER NOT NULL DEFAULT 0;
`;

/** The last call of a rollout's heaviest conversation, and its last to the judge, stood for all. If one failed, that is not made good. */
const FAILURES = `
  UPDATE activity SET of_calls = json_set(of_calls, '$.main', of_calls -> '$.conversations[0].last', '$.failures', (
    SELECT json_group_array(json_object('isJudge', json(iif(key, 'true', 'false')), 'marks', NULL, 'sinceMs', 0, 'last', json(value)))
    FROM json_each(json_array(of_calls -> '$.conversations[0].last', of_calls -> '$.judge'))
    WHERE value ->> 'ending' NOT IN ('whole', 'context_overflow', 'request_filtered', 'request_invalid')
  ), '$.conversations', json_array()) WHERE of_calls IS NOT NULL;
`;

export const FORMAT_3: Migration = (sqlite) => {
  sqlite.exec(`${USAGE + FAILURES + SCORES + TRAINING}; ALTER TABLE runs ADD COLUMN fetching TEXT;`);
  migrateLedger(sqlite);
};

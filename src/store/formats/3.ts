import type { Migration } from "../database.js";
import { migrateLedger } from "./3-evidence.js";
import { SCORES } from "./3-scores.js";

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

export const FORMAT_3: Migration = (sqlite) => {
  sqlite.exec(USAGE + SCORES);
  migrateLedger(sqlite);
};

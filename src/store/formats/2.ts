import type { Migration } from "../database.js";
import { CALLS } from "./2-calls.js";
import { migrateRuns } from "./2-runs.js";
import { migrateScores } from "./2-scores.js";

export const FORMAT_2: Migration = (sqlite) => {
  sqlite.exec(CALLS);
  migrateRuns(sqlite);
  migrateScores(sqlite);
};

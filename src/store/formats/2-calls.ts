/** How each model call ended, who wrote each event, and calls stored as what they add to an earlier one. */
export const CALLS = `
  ALTER TABLE events ADD COLUMN origin TEXT; -- JSON, or null in a row of format 1
  ALTER TABLE events ADD COLUMN base INTEGER; -- the event that its delta copies from
  ALTER TABLE events ADD COLUMN delta BLOB; -- if it has one, its data is empty

  ALTER TABLE activity ADD COLUMN of_calls TEXT; -- JSON; what it leaves out is zero or none
  UPDATE activity SET of_calls = json_object(
    'calls', calls, 'prompt_tokens', prompt_tokens, 'completion_tokens', completion_tokens,
    'calls_without_token_ids', calls_without_token_ids) WHERE calls > 0;
  ALTER TABLE activity DROP COLUMN calls;
  ALTER TABLE activity DROP COLUMN prompt_tokens;
  ALTER TABLE activity DROP COLUMN completion_tokens;
  ALTER TABLE activity DROP COLUMN last_status;
  ALTER TABLE activity DROP COLUMN calls_without_token_ids;

  ALTER TABLE model_tallies ADD COLUMN unreported_tokens INTEGER NOT NULL DEFAULT 0;
  ALTER TABLE model_tallies ADD COLUMN judge_calls INTEGER NOT NULL DEFAULT 0;
  ALTER TABLE model_tallies ADD COLUMN judge_prompt_tokens INTEGER NOT NULL DEFAULT 0;
  ALTER TABLE model_tallies ADD COLUMN judge_completion_tokens INTEGER NOT NULL DEFAULT 0;

  ALTER TABLE gateway ADD COLUMN resumes INTEGER NOT NULL DEFAULT 0;
  ALTER TABLE gateway ADD COLUMN has_versions INTEGER NOT NULL DEFAULT 0; -- a trainer has numbered its weights
  UPDATE gateway SET has_versions = EXISTS (SELECT 1 FROM models WHERE version != 0);
`;

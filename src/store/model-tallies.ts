import type { CallFacts } from "../rollout/activity.js";
import type { TokensUsed } from "../rollout/model.js";
import type { Database } from "./database.js";

interface TalliedCall {
  facts: CallFacts;
  latencyMs: number;
}

/** The judge's calls are in none of the other sums. */
export interface ModelTally extends TokensUsed {
  calls: number;
  failed_calls: number;
  latency_ms_sum: number;
  judge_calls: number;
  judge_prompt_tokens: number;
  judge_completion_tokens: number;
}

const NO_TALLY: ModelTally = {
  calls: 0,
  failed_calls: 0,
  prompt_tokens: 0,
  completion_tokens: 0,
  unreported_tokens: 0,
  latency_ms_sum: 0,
  judge_calls: 0,
  judge_prompt_tokens: 0,
  judge_completion_tokens: 0,
};
const TALLY_COLUMNS = Object.keys(NO_TALLY) as (keyof ModelTally)[];
const ADD_TO_TALLY = `INSERT INTO model_tallies (run, ${TALLY_COLUMNS}) VALUES (?${", ?".repeat(TALLY_COLUMNS.length)})
  ON CONFLICT DO UPDATE SET ${TALLY_COLUMNS.map((name) => `${name} = ${name} + excluded.${name}`)}`;

export function addToTally(database: Database, run: number, call: TalliedCall): void {
  const tally = tallyOf(call);
  database.run(ADD_TO_TALLY, run, ...TALLY_COLUMNS.map((name) => tally[name] ?? 0));
}

export const tallyOfRun = (database: Database, run: number): ModelTally =>
  database.get(`SELECT ${TALLY_COLUMNS} FROM model_tallies WHERE run = ?`, run) ?? NO_TALLY;

function tallyOf({ facts, latencyMs }: TalliedCall): Partial<ModelTally> {
  const { prompt_tokens: promptTokens, completion_tokens: completionTokens } = facts.usage;
  if (facts.isJudge)
    return { judge_calls: 1, judge_prompt_tokens: promptTokens, judge_completion_tokens: completionTokens };
  return {
    calls: 1,
    failed_calls: Number(facts.last.ending !== "whole"),
    prompt_tokens: promptTokens,
    completion_tokens: completionTokens,
    unreported_tokens: facts.unreportedTokens,
    latency_ms_sum: latencyMs,
  };
}

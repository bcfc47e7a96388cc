import type { TokensUsed } from "../schemas/model.js";
import type { CallFacts } from "../scoring/activity.js";
import { NO_USAGE, type Usage } from "../scoring/usage.js";
import type { Database } from "./database.js";

interface TalliedCall {
  facts: CallFacts;
  latencyMs: number;
}

/** The judge's calls and Reins's own control calls are in none of the other sums. */
export interface ModelTally extends TokensUsed, Usage {
  calls: number;
  failed_calls: number;
  latency_ms_sum: number;
  judge_calls: number;
  judge_prompt_tokens: number;
  judge_completion_tokens: number;
  control_calls: number;
  /** Of those to the agent's model. Those to the judge are among its tokens. */
  control_prompt_tokens: number;
  control_completion_tokens: number;
  control_unreported_tokens: number;
}

const NO_TALLY: ModelTally = {
  calls: 0,
  failed_calls: 0,
  ...NO_USAGE,
  unreported_tokens: 0,
  latency_ms_sum: 0,
  judge_calls: 0,
  judge_prompt_tokens: 0,
  judge_completion_tokens: 0,
  control_calls: 0,
  control_prompt_tokens: 0,
  control_completion_tokens: 0,
  control_unreported_tokens: 0,
};
const TALLY_COLUMNS = Object.keys(NO_TALLY) as (keyof ModelTally)[];
const SELECT_TALLY = `SELECT ${TALLY_COLUMNS} FROM model_tallies WHERE run = ?`;
const ADD_TO_TALLY = `INSERT INTO model_tallies (run, ${TALLY_COLUMNS}) VALUES (?${", ?".repeat(TALLY_COLUMNS.length)})
  ON CONFLICT DO UPDATE SET ${TALLY_COLUMNS.map((name) => `${name} = ${name} + excluded.${name}`)}`;

/** What each run's model calls have used. */
export class ModelTallies {
  constructor(private readonly database: Database) {}

  of(run: number): ModelTally {
    return this.database.get(SELECT_TALLY, run) ?? NO_TALLY;
  }

  /** With no call, it notes only that the run's first has begun. */
  add(run: number, call?: TalliedCall): void {
    const tally = call ? tallyOf(call) : NO_TALLY;
    this.database.run(ADD_TO_TALLY, run, ...TALLY_COLUMNS.map((name) => tally[name] ?? 0));
  }

  wasCalled(run: number): boolean {
    return this.of(run) !== NO_TALLY;
  }
}

function tallyOf({ facts, latencyMs }: TalliedCall): Partial<ModelTally> {
  const { prompt_tokens, completion_tokens } = facts.usage;
  if (facts.isJudge)
    return {
      [facts.isControl ? "control_calls" : "judge_calls"]: 1,
      judge_prompt_tokens: prompt_tokens,
      judge_completion_tokens: completion_tokens,
    };
  if (facts.isControl)
    return {
      control_calls: 1,
      control_prompt_tokens: prompt_tokens,
      control_completion_tokens: completion_tokens,
      control_unreported_tokens: facts.unreportedTokens,
    };
  return {
    calls: 1,
    failed_calls: Number(facts.last.ending !== "whole"),
    ...facts.usage,
    unreported_tokens: facts.unreportedTokens,
    latency_ms_sum: latencyMs,
  };
}

import type { Rules } from "../recipe/rules.js";
import type { Cost } from "../schemas/summary.js";
import type { Usage } from "../scoring/usage.js";

export interface Gaps {
  /** Something that was paid for is left out: a call with no count of tokens, or the judge, who has no price. */
  isShort: boolean;
  /** Some of the tokens are a guess. */
  isGuessed?: boolean;
}

/** Cached tokens that have no price of their own get that of the other prompt tokens. */
export function costOf(price: NonNullable<Rules["price"]>, usage: Usage, gaps: Gaps): Cost {
  const [input = 0, output = 0, read, write] = price;
  const { prompt_tokens, completion_tokens, cached_tokens, cache_write_tokens } = usage;
  const millionths =
    (prompt_tokens - cached_tokens - cache_write_tokens) * input +
    cached_tokens * (read ?? input) +
    cache_write_tokens * (write ?? input) +
    completion_tokens * output;
  const isOver = cached_tokens > 0 && read === undefined;
  const isUnder = (cache_write_tokens > 0 && write === undefined) || gaps.isShort;
  const isUnknown = gaps.isGuessed || (isOver && isUnder);
  return {
    cost: millionths / 1e6,
    cost_is: isUnknown ? "about" : isOver ? "at_most" : isUnder ? "at_least" : "exact",
  };
}

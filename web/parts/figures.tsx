// A summary's figures, as every view shows them.
import type { VNode } from "preact";
import type { RunSummary, Score } from "../../src/schemas/summary.js";
import { formatScore } from "../../src/wording/figures.js";
import { NONE, number } from "./basics.js";

export const nameOfMean = ({ measure }: Score): string =>
  measure === "reward" ? "Mean reward" : "Success rate";

export const Mean = ({ mean, standard_error, measure }: Score): VNode => (
  <>
    {mean === null ? NONE : formatScore(mean, measure)}{" "}
    {standard_error !== null && (
      <small class="muted" title="Standard error">
        ± {formatScore(standard_error, measure)}
      </small>
    )}
  </>
);

/** The mean's denominator. It stands out when rollouts are missing from it. */
export const Scored = ({ scored, total, left_out, status }: RunSummary): VNode => (
  <span class={left_out > 0 || status === "interrupted" ? "text-warn" : undefined}>
    {number(scored)} <small>of {number(total)}</small>
  </span>
);

export const passFacts = ({ pass_at }: Score): Record<string, string> =>
  Object.fromEntries(pass_at.map(({ k, chance }) => [`pass@${k}`, formatScore(chance, "reward")]));

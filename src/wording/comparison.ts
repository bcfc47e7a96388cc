// A comparison of two runs in words.
import type { ComparedRun, Comparison } from "../schemas/evaluation.js";
import type { Score } from "../schemas/summary.js";
import { costInWords, counted, formatCount, formatDuration } from "./figures.js";

/** What a comparison comes to, in a sentence or two. */
export function comparisonInWords({
  a,
  b,
  tasks,
  better,
  worse,
  difference,
  p_value,
  could_be_noise,
}: Comparison): string {
  if (better + worse === 0) return `Every task scored the same in ${a.name} and ${b.name}.`;
  if (difference === 0)
    return `Neither is better: ${counted(better + worse, "task")} changed, and the changes cancel out.`;
  const lead = `${b.name} scored ${difference > 0 ? "higher" : "lower"} than ${a.name}`;
  if (p_value === null) return `${lead}, but that could be noise: they have only one task in common.`;
  const chance = p_value < 0.001 ? "p < 0.001" : `p = ${p_value.toFixed(3)}`;
  if (!could_be_noise) return `${lead}, by more than chance would explain (${chance}).`;
  const why = p_value < 0.05 ? `only ${better + worse} of ${counted(tasks, "task")} changed` : chance;
  return `${lead}, but that could be noise (${why}). More tasks or samples would tell.`;
}

/** What one side of a comparison spent, over its whole run. */
export function spendingOf({
  usage,
  mean_duration_ms,
  regrades,
}: ComparedRun): Record<string, string | null> {
  const { calls, prompt_tokens, completion_tokens } = usage;
  return {
    "Mean time": mean_duration_ms === null ? null : formatDuration(mean_duration_ms),
    "Model calls":
      regrades === null ? (calls > 0 ? formatCount(calls) : null) : `none: it regrades ${regrades}`,
    "Tokens in": calls > 0 ? formatCount(prompt_tokens) : null,
    "Tokens out": calls > 0 ? formatCount(completion_tokens) : null,
    Cost: costInWords(usage),
  };
}

/** A rate and a reward can be told apart only as plain numbers. */
export const measureOf = ({ a, b }: Comparison): Score["measure"] =>
  a.measure === b.measure ? a.measure : "reward";

import * as z from "zod";

export const usageSchema = z.object({
  prompt_tokens: z.int().describe("With those that were cached"),
  completion_tokens: z.int().describe("With those of reasoning"),
  cached_tokens: z.int().describe("Prompt tokens that were read from the server's cache"),
  cache_write_tokens: z.int().describe("Prompt tokens that were written to it"),
});

/** The tokens of one call, or of many. */
export type Usage = z.output<typeof usageSchema>;

export const NO_USAGE: Usage = {
  prompt_tokens: 0,
  completion_tokens: 0,
  cached_tokens: 0,
  cache_write_tokens: 0,
};

const COUNTS = Object.keys(NO_USAGE) as (keyof Usage)[];

export function addUsage(sum: Usage, usage: Usage): void {
  for (const name of COUNTS) sum[name] += usage[name];
}

/** The counts alone, from something that has more. */
export function usageIn(whole: Usage): Usage {
  const usage = { ...NO_USAGE };
  addUsage(usage, whole);
  return usage;
}

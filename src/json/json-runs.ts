// Most of a model call is long text, and long lists of token ids and log probabilities. These patterns pass over a
// run of those at native speed. What they do not match, the scanner checks by itself.

/** These show whether a list is one of short items. */
export const ITEMS_BEFORE_RUNS = 4;
/** How far a record nests: an object, and a list in it. */
export const RECORD_DEPTH = 2;

const INTEGER = String.raw`(?:0|[1-9]\d*)`;
const NUMBER = String.raw`-?${INTEGER}(?:\.\d+)?(?:[eE][-+]?\d+)?`;
const PLAIN = String.raw`[^"\\\x00-\x1f]*`;
const ESCAPE = String.raw`\\(?:["\\/bfnrt]|u[\da-fA-F]{4})`;
/** Every repeated group has a bound, because the matcher keeps a place to return to for each round. */
const TEXT = `${PLAIN}(?:${ESCAPE}${PLAIN}){0,64}`;
const STRING = `"${TEXT}"`;
const listOf = (item: string): string => `(?:${item}(?:, ?${item}){0,64})?`;
const MEMBER = String.raw`${STRING}: ?(?:${STRING}|${NUMBER}|null|\[${listOf(INTEGER)}\])`;

export const RUN_OF_TEXT = new RegExp(TEXT, "y");

export interface Run {
  pattern: RegExp;
  items: number;
}

const runOf = (item: string, items: number): Run => ({
  pattern: new RegExp(`${item}, ?`.repeat(items), "y"),
  items,
});

export const RUN_OF_IDS = runOf(INTEGER, 32);
export const RUN_OF_RECORDS = runOf(String.raw`\{${listOf(MEMBER)}\}`, 1);

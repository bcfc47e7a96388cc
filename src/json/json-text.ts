// JSON in a string. Its long runs are checked by patterns, at native speed.
import type { JsonSource, Run } from "./json-scanner.js";

const INTEGER = String.raw`(?:0|[1-9]\d*)`;
const NUMBER = String.raw`-?${INTEGER}(?:\.\d+)?(?:[eE][-+]?\d+)?`;
const PLAIN = String.raw`[^"\\\x00-\x1f]*`;
const ESCAPE = String.raw`\\(?:["\\/bfnrt]|u[\da-fA-F]{4})`;
/** Every repeated group has a bound, because the matcher keeps a place to return to for each round. */
const TEXT = `${PLAIN}(?:${ESCAPE}${PLAIN}){0,64}`;
const STRING = `"${TEXT}"`;
const listOf = (item: string): string => `(?:${item}(?:, ?${item}){0,64})?`;
const MEMBER = String.raw`${STRING}: ?(?:${STRING}|${NUMBER}|null|\[${listOf(INTEGER)}\])`;

const RUN_OF_TEXT = new RegExp(TEXT, "y");

const runOf = (item: string, count: number): { pattern: RegExp; count: number } => ({
  pattern: new RegExp(`${item}, ?`.repeat(count), "y"),
  count,
});

const RUN_OF_IDS = runOf(INTEGER, 32);
const RUN_OF_RECORDS = runOf(String.raw`\{${listOf(MEMBER)}\}`, 1);

export class JsonText implements JsonSource {
  readonly length: number;

  constructor(private readonly text: string) {
    this.length = text.length;
  }

  codeAt(at: number): number {
    return at < this.length ? this.text.charCodeAt(at) : -1;
  }

  slice(start: number, end: number): string {
    return this.text.slice(start, end);
  }

  textRun(from: number): number {
    RUN_OF_TEXT.lastIndex = from;
    RUN_OF_TEXT.test(this.text);
    return RUN_OF_TEXT.lastIndex;
  }

  itemRun(from: number, withRecords: boolean): Run {
    const { pattern, count } = withRecords && this.text[from] === "{" ? RUN_OF_RECORDS : RUN_OF_IDS;
    const run = { end: from, items: 0 };
    for (pattern.lastIndex = from; pattern.test(this.text); run.end = pattern.lastIndex) run.items += count;
    return run;
  }
}

// An agent and its model server each send the whole conversation again with every call. What the scanner finds in
// bytes that come again is remembered, so that it checks each item of a history only once.
import type { JsonBytes } from "./json-bytes.js";
import type { ListMemory, Run, ScanMemory } from "./json-scanner.js";

/** A history is no deeper than `choices[0].prompt_token_ids`. */
const DEPTH_MAX = 4;
const RUN_BYTES_MIN = 1024;
const RUNS_MAX = 16;

/** Bytes of a document that are known to be the same as in an earlier one. */
export interface Repeat {
  start: number;
  length: number;
  /** The runs of items that have been checked in these bytes. Offsets count from `start`. */
  checked: Map<number, Run & { depth: number }>;
}

/** The repeats of one document, in order. */
export class Repeats implements ScanMemory {
  private readonly repeats: readonly Repeat[];

  /** `source` is the document without the space around it. */
  constructor(
    private readonly source: JsonBytes,
    repeats: readonly Repeat[],
  ) {
    this.repeats = repeats.map((repeat) => ({ ...repeat, start: repeat.start - source.start }));
  }

  upToEdge(at: number): JsonBytes {
    const next = this.repeats.find(({ start, length }) => at <= start + length);
    const edge = next ? next.start + (at < next.start ? 0 : next.length) : Infinity;
    return this.source.part(0, Math.min(edge, this.source.length));
  }

  ofList(depth: number): ListMemory | undefined {
    if (depth > DEPTH_MAX) return undefined;
    let first: { repeat: Repeat; at: number; item: number } | undefined;
    return (at, item) => {
      const repeat = this.repeats.find(({ start, length }) => start <= at && at <= start + length);
      if (!repeat) return undefined;
      const { start, checked } = repeat;
      if (repeat !== first?.repeat) {
        first = { repeat, at, item };
        const run = checked.get(at - start);
        return run?.depth === depth ? { end: start + run.end, items: run.items } : undefined;
      }
      if (at - first.at >= RUN_BYTES_MIN && checked.size < RUNS_MAX)
        checked.set(first.at - start, { end: at - start, items: item - first.item, depth });
      return undefined;
    };
  }
}

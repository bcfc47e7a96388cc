// A record without the long spans that the next record of its conversation will most likely repeat. Thousands of
// these fit in memory, where the records would each have to be put together from the disk for every call.
import { joined, type Rope } from "../json/utf8.js";
import { type Delta, NEW, type Piece } from "./delta.js";
import { Matcher } from "./matcher.js";
import { without } from "./rope.js";
import { type Span, spanOf } from "./spans.js";

/** Also how far a span may fall behind its growing history. Checking so few bytes again costs less than a digest. */
const SPAN_BYTES_MIN = 8 * 1024;
const SPANS_MAX = 8;
/** The ends of a match may agree by chance, as the first digits of a time do, and then differ in the next record. */
const MARGIN_BYTES = 32;

export interface Sketch {
  rest: Buffer;
  spans: readonly Span[];
}

/** A stretch of `rest` between two spans, and how much further on it stands in the record. */
interface Gap {
  start: number;
  end: number;
  shift: number;
}

export const sketchOf = (record: Rope, spans: readonly Span[]): Sketch => ({
  rest: without(record, spans),
  spans,
});

function gapsOf({ rest, spans }: Sketch): Gap[] {
  let [start, shift] = [0, 0];
  return [...spans, undefined].map((span) => {
    const gap = { start, end: span ? span.start - shift : rest.length, shift };
    [start, shift] = [gap.end, shift + (span?.length ?? 0)];
    return gap;
  });
}

/** Of two records whose sketches have the same spans. Those are neither read nor compared. */
export function deltaBetween(base: Sketch, later: Sketch, depth: number): Delta {
  const [pieces, added, gaps]: [Piece[], Buffer[], Gap[]] = [[], [], gapsOf(base)];
  /** Pieces that meet are joined, since a reader passes over a history only if one piece holds it. */
  function copy(from: number, length: number): void {
    if (length <= 0) return;
    const last = pieces.at(-1);
    if (last && last.from !== NEW && last.from + last.length === from) last.length += length;
    else pieces.push({ from, length });
  }
  const matcher = new Matcher(base.rest);
  let at = 0;
  for (const [index, { start, end }] of gapsOf(later).entries()) {
    for (const { from, length } of matcher.piecesOf(later.rest.subarray(start, end), gaps[index] as Gap)) {
      if (from === NEW) {
        pieces.push({ from, length });
        added.push(later.rest.subarray(at, at + length));
      } else {
        // A match in `rest` may run across a place where a span was left out.
        for (const gap of gaps) {
          const first = Math.max(from, gap.start);
          copy(first + gap.shift, Math.min(from + length, gap.end) - first);
        }
      }
      at += length;
    }
    const span = base.spans[index];
    if (span) copy(span.start, span.length);
  }
  return { depth, pieces, added: joined(added) };
}

/**
 * What a record shared with the one before it, and so most likely shares with the next. `found` are the earlier
 * record's spans in it. A span lies within one part, so that it can be found in a request or an answer as that arrives.
 */
export function spansOf(record: Rope, pieces: readonly Piece[], found: readonly Span[]): Span[] {
  const spans: Span[] = [];
  let at = 0;
  for (const { from, length } of pieces) {
    let partAt = 0;
    for (const part of from === NEW || length < SPAN_BYTES_MIN ? [] : record) {
      const [first, last] = [Math.max(at, partAt), Math.min(at + length, partAt + part.length)];
      // A span keeps its start as it grows, so that what was checked in it still counts.
      const old = found.find(({ start }) => first <= start && start < Math.min(last, first + SPAN_BYTES_MIN));
      const [start, end] = [old?.start ?? Math.max(at + MARGIN_BYTES, partAt), last - MARGIN_BYTES];
      const before = spans.at(-1);
      const searchedFrom = Math.max(0, before ? before.start + before.length - partAt : 0);
      if (end - start >= (old?.length ?? 0) + SPAN_BYTES_MIN)
        spans.push(spanOf(part.subarray(searchedFrom, end - partAt), { start, length: end - start }, old));
      else if (old) spans.push(old);
      partAt += part.length;
    }
    at += length;
  }
  const longest = spans.toSorted((a, b) => b.length - a.length).slice(0, SPANS_MAX);
  return spans.filter((span) => longest.includes(span));
}

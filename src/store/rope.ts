import type { Rope } from "../json/utf8.js";
import { type Delta, NEW } from "./delta.js";

/** Short parts are joined once there are this many, or every slice would pass one for each turn so far. */
const SHORT_PARTS_MAX = 32;
const SHORT_BYTES_MAX = 64 * 1024;

function viewOf(rope: Rope, start: number, end = Number.POSITIVE_INFINITY): Buffer[] {
  const view: Buffer[] = [];
  let at = 0;
  for (const part of rope) {
    if (at >= end) break;
    const next = at + part.length;
    if (start <= at && next <= end) view.push(part);
    else if (start < next) view.push(part.subarray(Math.max(0, start - at), end - at));
    at = next;
  }
  return view;
}

/** A part that is cut is copied, so that the bytes left out can be freed. */
const sliceOf = (rope: Rope, start: number, end: number): Buffer[] =>
  viewOf(rope, start, end).map((part, index, { length }) =>
    (index === 0 || index === length - 1) && !rope.includes(part) ? Buffer.from(part) : part,
  );

/** A copy of all but the cuts, which are in order. */
export const without = (rope: Rope, cuts: readonly { start: number; length: number }[]): Buffer =>
  Buffer.concat(
    [...cuts, undefined].flatMap((cut, at) => {
      const before = cuts[at - 1];
      return viewOf(rope, before ? before.start + before.length : 0, cut?.start);
    }),
  );

/** A record shares its history with the one before it, and copies none of that. */
export function withDelta(base: Rope, { pieces, added }: Delta): Rope {
  let addedAt = 0;
  const slices = pieces.map(({ from, length }) => {
    if (from !== NEW) return withFewParts(sliceOf(base, from, from + length));
    addedAt += length;
    return sliceOf([added], addedAt - length, addedAt);
  });
  return ([] as Buffer[]).concat(...slices);
}

/** The first and the last stay apart, since the next record may cut them. */
function withFewParts(parts: Buffer[]): Buffer[] {
  const from = Math.max(1, parts.findLastIndex(({ length }) => length > SHORT_BYTES_MAX) + 1);
  const short = parts.slice(from, -1);
  return short.length < SHORT_PARTS_MAX ? parts : parts.toSpliced(from, short.length, Buffer.concat(short));
}

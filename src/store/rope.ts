import { type Delta, NEW } from "./delta.js";

/** Short parts are joined once there are this many, or every slice would pass one for each turn so far. */
const SHORT_PARTS_MAX = 32;
const SHORT_BYTES_MAX = 64 * 1024;

/** Bytes in parts, so that a record can share its history with the one before it and copy none of that. */
export type Rope = readonly Buffer[];

/** A part that is cut is copied, so that the bytes left out can be freed. */
export function sliceOf(rope: Rope, start: number, end = Number.POSITIVE_INFINITY): Buffer[] {
  const slice: Buffer[] = [];
  let at = 0;
  for (const part of rope) {
    if (at >= end) break;
    const next = at + part.length;
    if (start <= at && next <= end) slice.push(part);
    else if (start < next) slice.push(Buffer.from(part.subarray(Math.max(0, start - at), end - at)));
    at = next;
  }
  return slice;
}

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

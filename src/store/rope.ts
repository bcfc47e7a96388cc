import { type Delta, NEW } from "./delta.js";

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
    if (from !== NEW) return sliceOf(base, from, from + length);
    addedAt += length;
    return sliceOf([added], addedAt - length, addedAt);
  });
  return ([] as Buffer[]).concat(...slices);
}

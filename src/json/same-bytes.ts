/** Most comparisons end sooner, and are not worth a call into Node. */
const BLOCKS_AFTER_BYTES = 128;
const BLOCK_BYTES = 1024;

/** How many bytes are the same from these places on, up to `most`. */
export function sameAfter(a: Buffer, inA: number, b: Buffer, inB: number, most: number): number {
  const limit = Math.min(most, b.length - inB);
  let same = 0;
  while (same < limit && a[inA + same] === b[inB + same]) {
    if (++same !== BLOCKS_AFTER_BYTES) continue;
    for (let to = same + BLOCK_BYTES; to <= limit; same = to, to += BLOCK_BYTES)
      if (a.compare(b, inB + same, inB + to, inA + same, inA + to) !== 0) break;
  }
  return same;
}

/** The same, backwards. `most` must not reach past the start of `a`. */
export function sameBefore(a: Buffer, inA: number, b: Buffer, inB: number, most: number): number {
  const limit = Math.min(most, inB);
  let same = 0;
  while (same < limit && a[inA - same - 1] === b[inB - same - 1]) same++;
  return same;
}

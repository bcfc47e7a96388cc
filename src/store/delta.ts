import { deflateRawSync, inflateRawSync } from "node:zlib";
import { joined } from "../json/utf8.js";

/** A shorter match is not looked for. */
const PROBE_BYTES = 48;
/** Each search may read the whole base, so their number is what keeps the time linear. */
const SEARCHES_MAX = 128;
/** What a call adds is mostly found just after the last match, so a probe near that match looks only so far on. */
const NEAR_BYTES = 12 * 1024;
const BLOCK_BYTES = 4096;
/** Below this, starting the compressor costs more than it saves. */
const DEFLATED_BYTES_MIN = 1024;
const HEADER_BYTES = 9;
export const NEW = -1;

/** `from` is an offset in the base, or `NEW` for the next of the added bytes. */
export interface Piece {
  from: number;
  length: number;
}

/** Bytes, told as pieces of earlier bytes and what is new. */
export interface Delta {
  /** How many deltas lie beneath it. */
  depth: number;
  pieces: Piece[];
  added: Buffer;
}

/** Bytes that are still to be found: `length` of them, at `from` in a record, for `to` in the result. */
export interface Gap extends Piece {
  to: number;
}

/**
 * Quick where `target` holds long stretches of `base`, as a request holds the one before it. It probes new
 * text in doubling steps, and widens each hit both ways.
 */
export function deltaOf(target: Buffer, base: Buffer, depth: number): Delta {
  const pieces: Piece[] = [];
  const added: Buffer[] = [];
  let [done, matchedTo] = [0, 0];
  const addUpTo = (end: number): void => {
    if (end === done) return;
    pieces.push({ from: NEW, length: end - done });
    added.push(target.subarray(done, end));
  };
  for (let skip = 0, searches = 0; searches < SEARCHES_MAX; searches++) {
    const at = Math.min(done + skip, target.length - PROBE_BYTES);
    if (at < done) break;
    const hit = find(target.subarray(at, at + PROBE_BYTES), base, matchedTo, skip < NEAR_BYTES);
    if (hit < 0) {
      if (at < done + skip) break;
      skip = 2 * skip + PROBE_BYTES;
      continue;
    }
    let back = 0;
    while (at - back > done && back < hit && target[at - back - 1] === base[hit - back - 1]) back++;
    const length = back + sharedLength(target.subarray(at), base.subarray(hit));
    addUpTo(at - back);
    pieces.push({ from: hit - back, length });
    [done, matchedTo] = [at - back + length, hit - back + length];
    skip = 0;
  }
  addUpTo(target.length);
  return { depth, pieces, added: joined(added) };
}

/** A miss reads all that is searched, and most probes of new text miss. */
function find(probe: Buffer, base: Buffer, from: number, isNear: boolean): number {
  if (isNear && base.length > 4 * NEAR_BYTES) return base.subarray(0, from + NEAR_BYTES).indexOf(probe, from);
  const hit = base.indexOf(probe, from);
  return hit < 0 ? base.subarray(0, from + PROBE_BYTES).indexOf(probe) : hit;
}

function sharedLength(a: Buffer, b: Buffer): number {
  const most = Math.min(a.length, b.length);
  let at = 0;
  while (at + BLOCK_BYTES <= most && a.compare(b, at, at + BLOCK_BYTES, at, at + BLOCK_BYTES) === 0)
    at += BLOCK_BYTES;
  while (at < most && a[at] === b[at]) at++;
  return at;
}

export const lengthOf = ({ pieces }: Pick<Delta, "pieces">): number =>
  pieces.reduce((sum, { length }) => sum + length, 0);

/** Fills the gaps as far as this delta's own bytes go, and returns those that its base must fill. */
export function fillGaps(result: Buffer, gaps: readonly Gap[], { pieces, added }: Delta): Gap[] {
  const left: Gap[] = [];
  let [start, addedAt] = [0, 0];
  for (const piece of pieces) {
    for (const gap of gaps) {
      const first = Math.max(gap.from, start);
      const length = Math.min(gap.from + gap.length, start + piece.length) - first;
      if (length <= 0) continue;
      const to = gap.to + first - gap.from;
      const from = (piece.from === NEW ? addedAt : piece.from) + first - start;
      if (piece.from === NEW) added.copy(result, to, from, from + length);
      else left.push({ from, to, length });
    }
    start += piece.length;
    if (piece.from === NEW) addedAt += piece.length;
  }
  return left;
}

/** The depth, the number of pieces, whether the added bytes are deflated; each piece; the added bytes. */
export function packDelta({ depth, pieces, added }: Delta): Buffer {
  const isDeflated = added.length >= DEFLATED_BYTES_MIN;
  const head = Buffer.alloc(HEADER_BYTES + 8 * pieces.length);
  let at = head.writeUInt8(Number(isDeflated), head.writeInt32LE(pieces.length, head.writeInt32LE(depth)));
  for (const { from, length } of pieces) at = head.writeInt32LE(length, head.writeInt32LE(from, at));
  return Buffer.concat([head, isDeflated ? deflateRawSync(added, { level: 1 }) : added]);
}

export function unpackDelta(packed: Buffer): Delta {
  const pieces = Array.from({ length: packed.readInt32LE(4) }, (_, index) => ({
    from: packed.readInt32LE(HEADER_BYTES + 8 * index),
    length: packed.readInt32LE(HEADER_BYTES + 8 * index + 4),
  }));
  const rest = packed.subarray(HEADER_BYTES + 8 * pieces.length);
  // In one chunk, which then need not be copied.
  const chunkSize = 1 + lengthOf({ pieces: pieces.filter(({ from }) => from === NEW) });
  return {
    depth: packed.readInt32LE(0),
    pieces,
    added: packed[8] ? inflateRawSync(rest, { chunkSize }) : rest,
  };
}

import { deflateRawSync, inflateRawSync } from "node:zlib";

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

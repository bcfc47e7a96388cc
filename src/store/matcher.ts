// Finds what some bytes have in common with earlier ones, in time that grows only with their lengths.
import { sameAfter, sameBefore } from "../json/same-bytes.js";
import { NEW, type Piece } from "./delta.js";

/** The base is indexed at every so many bytes, so a probe tries as many places in a row. */
const STRIDE_BYTES = 16;
const HASHED_BYTES = 32;
/** Also how far apart the probes are. It doubles after every few matches, which bounds their number. */
const MATCH_BYTES_MIN = 128;
const MATCHES_A_DOUBLING = 8;

const wordsOf = (bytes: Buffer): DataView => new DataView(bytes.buffer, bytes.byteOffset, bytes.length);

export class Matcher {
  /** By the hash of what stands there: the first offset in the base. A wrong one only fails to match. */
  readonly #offsets: Int32Array;
  readonly #shift: number;

  constructor(private readonly base: Buffer) {
    const [words, count] = [wordsOf(base), Math.floor((base.length - HASHED_BYTES) / STRIDE_BYTES)];
    this.#shift = Math.clz32(Math.max(1, count));
    this.#offsets = new Int32Array(2 ** (32 - this.#shift));
    for (let at = count * STRIDE_BYTES; at >= 0; at -= STRIDE_BYTES)
      this.#offsets[this.#slot(words, at)] = at;
  }

  /** `target` as pieces of the base and new bytes. It most likely begins and ends as the base does at `start` and `end`. */
  piecesOf(target: Buffer, { start, end }: { start: number; end: number }): Piece[] {
    const [base, words, pieces] = [this.base, wordsOf(target), [] as Piece[]];
    let done = 0;
    function take(at: number, from: number, length: number): void {
      if (at > done) pieces.push({ from: NEW, length: at - done });
      if (length > 0) pieces.push({ from, length });
      done = at + length;
    }
    take(0, start, sameAfter(target, 0, base, start, Math.min(target.length, end - start)));
    const last = target.length - sameBefore(target, target.length, base, end, target.length - done);
    let [at, matches, step] = [done, 0, MATCH_BYTES_MIN];
    while (base.length >= step && at + HASHED_BYTES <= last) {
      const from = this.#offsets[this.#slot(words, at)] as number;
      const after = sameAfter(target, at, base, from, last - at);
      const before = after < HASHED_BYTES ? 0 : sameBefore(target, at, base, from, at - done);
      if (before + after >= step) {
        take(at - before, from - before, before + after);
        at = done;
        if (++matches % MATCHES_A_DOUBLING === 0) step *= 2;
      } else if ((++at - done) % STRIDE_BYTES === 0) at += step - STRIDE_BYTES;
    }
    take(last, end - (target.length - last), target.length - last);
    return pieces;
  }

  #slot(words: DataView, at: number): number {
    let hash = 0;
    for (let word = 0; word < HASHED_BYTES; word += 12)
      hash = Math.imul(hash ^ words.getInt32(at + word, true), 0x9e3779b1);
    return hash >>> this.#shift;
  }
}

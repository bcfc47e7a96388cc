// JSON that is still in UTF-8. Its long runs are checked four bytes at a time, as the lanes of one 32-bit word.
import type { JsonSource, Run } from "./json-scanner.js";
import { JsonText } from "./json-text.js";

const WORD_BYTES = 4;
const COMMA = 0x2c;
const SPACE = 0x20;
/** The top bit of each lane, where a test of that lane leaves its result. */
const TOPS = 0x80808080 | 0;
/** V8 gives a longer string pages of its own, which are slow to get. */
const WINDOW_BYTES = { min: 1024, max: 64 * 1024 };
const BYTE_ORDER_MARK = Buffer.from("\ufeff");

const isSpace = (code = 0): boolean => code === SPACE || (code >= 0x09 && code <= 0x0d);

/** A part of a document. */
export class JsonBytes implements JsonSource {
  private constructor(
    private readonly document: Buffer,
    private readonly words: DataView,
    readonly start: number,
    readonly length: number,
  ) {}

  static of(document: Buffer): JsonBytes {
    const words = new DataView(document.buffer, document.byteOffset, document.length);
    return new JsonBytes(document, words, 0, document.length);
  }

  /** The whole document, without the space around it. */
  static trimmed(document: Buffer): JsonBytes {
    let [start, end] = [BYTE_ORDER_MARK.equals(document.subarray(0, 3)) ? 3 : 0, document.length];
    while (isSpace(document[start])) start++;
    while (end > start && isSpace(document[end - 1])) end--;
    return JsonBytes.of(document).part(start, end);
  }

  part(start: number, end: number): JsonBytes {
    return new JsonBytes(this.document, this.words, this.start + start, end - start);
  }

  bytes(): Buffer {
    return this.document.subarray(this.start, this.start + this.length);
  }

  codeAt(at: number): number {
    return at < this.length ? (this.document[this.start + at] as number) : -1;
  }

  slice(start: number, end: number): string {
    return this.document.toString("utf8", this.start + start, this.start + Math.min(end, this.length));
  }

  textRun(from: number): number {
    const { words, start } = this;
    const last = start + this.length - WORD_BYTES;
    let at = start + from;
    for (; at <= last; at += WORD_BYTES) {
      const word = words.getInt32(at, true);
      // With one bit flipped, a quote stands just above the control characters, so one subtraction finds both.
      const quotesAndControls = (word ^ 0x02020202) - 0x21212121;
      const backslashes = (word ^ 0x5c5c5c5c) - 0x01010101;
      const found = (quotesAndControls | backslashes) & ~word & TOPS;
      if (found !== 0) return at - start + ((31 - Math.clz32(found & -found)) >> 3);
    }
    return at - start;
  }

  itemRun(from: number, withRecords: boolean): Run {
    const run = this.idRun(from);
    // Other lists go to the patterns, in Latin-1. That is quick to make, and has one character for each byte.
    for (let length = WINDOW_BYTES.min; ; length = Math.min(4 * length, WINDOW_BYTES.max)) {
      const window = this.part(run.end, Math.min(run.end + length, this.length)).bytes();
      const { end, items } = new JsonText(window.toString("latin1")).itemRun(0, withRecords);
      run.end += end;
      run.items += items;
      if (end < length / 2) return run;
    }
  }

  /** Whole numbers with a bare comma after each, which is how servers write token ids. */
  idRun(from: number): Run {
    const { words, start } = this;
    const last = start + this.length - WORD_BYTES;
    let at = start + from;
    let items = 0;
    // What the word before has left for this one's first lane.
    let startsItem = 0x80;
    let followsZero = 0;
    for (; at <= last; at += WORD_BYTES) {
      const values = words.getInt32(at, true) ^ 0x30303030;
      const commas = ((values + 0x76767676) | values) & TOPS;
      const notCommas = (values ^ 0x1c1c1c1c) & Math.imul(commas >>> 7, 0xff);
      const firsts = (commas << 8) | startsItem;
      const leadingZeros = firsts & ~(values + 0x7f7f7f7f);
      const emptyItems = firsts & commas;
      if ((notCommas | emptyItems | (((leadingZeros << 8) | followsZero) & ~commas)) !== 0) break;
      items += Math.imul(commas >>> 7, 0x01010101) >>> 24;
      startsItem = commas >>> 24;
      followsZero = leadingZeros >>> 24;
    }
    return { end: items === 0 ? from : this.document.lastIndexOf(COMMA, at - 1) + 1 - start, items };
  }
}

// A prompt's ids pass through Reins several times for each call. They stay the digits that the server wrote, since
// parsing and writing so many numbers would cost more than all else in the call.
import { itemsBytes } from "../../apis/chat/tokens.js";
import { JsonBytes } from "../../json/json-bytes.js";
import { RawJson } from "../../json/raw-json.js";
import { sameAfter, sameBefore } from "../../json/same-bytes.js";

const COMMA = Buffer.from(",");

export class TokenIds {
  /** Every id has a comma on each side, as in `,7,42,`. */
  private constructor(private readonly bytes: Buffer) {}

  /** Undefined unless it is a list of one or more ids. */
  static in(list: RawJson): TokenIds | undefined {
    const items = list.kind === "array" ? itemsBytes(list) : undefined;
    if (!items?.length) return undefined;
    const bytes = Buffer.concat([COMMA, items, COMMA]);
    const checked = JsonBytes.of(bytes).idRun(1);
    return /[^\d,]/.test(bytes.toString("latin1", checked.end)) ? undefined : new TokenIds(bytes);
  }

  get json(): RawJson {
    return RawJson.ofBytes(Buffer.concat([Buffer.from("["), this.bytes.subarray(1, -1), Buffer.from("]")]));
  }

  get isEmpty(): boolean {
    return this.bytes.length === 1;
  }

  /** It must not be empty. */
  get last(): number {
    return Number(this.bytes.subarray(this.bytes.lastIndexOf(COMMA, -2) + 1, -1).toString());
  }

  count(): number {
    const { end, items } = JsonBytes.of(this.bytes).idRun(1);
    return items + this.bytes.toString("latin1", end).split(",").length - 1;
  }

  countOf(id: number): number {
    const wanted = Buffer.from(`,${id},`);
    let count = 0;
    for (let at = this.bytes.indexOf(wanted); at >= 0; at = this.bytes.indexOf(wanted, at + 1)) count++;
    return count;
  }

  equals(other: TokenIds): boolean {
    return this.bytes.equals(other.bytes);
  }

  startsWith(start: TokenIds): boolean {
    return this.bytes.subarray(0, start.bytes.length).equals(start.bytes);
  }

  followedBy(other: TokenIds): TokenIds {
    return new TokenIds(Buffer.concat([this.bytes, other.bytes.subarray(1)]));
  }

  /** The ids after `start`, with which these begin. */
  after(start: TokenIds): TokenIds {
    return new TokenIds(this.bytes.subarray(start.bytes.length - 1));
  }

  /** Up to the last of this id, and with it. It must be among them. */
  throughLast(id: number): TokenIds {
    const wanted = `,${id},`;
    return new TokenIds(this.bytes.subarray(0, this.bytes.lastIndexOf(wanted) + wanted.length));
  }

  sharedStart({ bytes: other }: TokenIds): TokenIds {
    const { bytes } = this;
    const same = sameAfter(bytes, 0, other, 0, bytes.length);
    return new TokenIds(bytes.subarray(0, bytes.lastIndexOf(COMMA, same - 1) + 1));
  }

  sharedEnd({ bytes: other }: TokenIds): TokenIds {
    const { bytes } = this;
    const same = sameBefore(bytes, bytes.length, other, other.length, bytes.length);
    return new TokenIds(bytes.subarray(bytes.indexOf(COMMA, bytes.length - same)));
  }
}

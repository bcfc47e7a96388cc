import { type Parts, scratch, utf8Of } from "../json/utf8.js";
import type { Database } from "./database.js";
import { type Delta, deltaOf, fillGaps, lengthOf, packDelta, unpackDelta } from "./delta.js";
import { RecentValues } from "./recent-values.js";
import { recordFrom, type Sketch, sketchOf } from "./sketch.js";

/** A shorter record is stored as it is. */
const DELTA_BYTES_MIN = 2048;
/** A chain of deltas starts afresh once it has a link for every so many bytes, which bounds a read. */
const BYTES_A_LINK_MIN = 256;
/** So few that most are dropped young. Buffers that grow old make V8 collect the whole heap again and again. */
const WHOLE_BYTES_KEPT = 4 * 1024 * 1024;
/** A longer record is kept only as its sketch. */
const WHOLE_BYTES_MAX = 128 * 1024;
const SKETCH_BYTES_KEPT = 192 * 1024 * 1024;
const NOTHING = Buffer.alloc(0);
const allocateLong = scratch();

const isLong = (length: number): boolean => length > WHOLE_BYTES_MAX;

/** The columns that hold an event's data. */
export interface StoredData {
  data: string | Buffer;
  base: number | null;
  delta: Buffer | null;
}

interface Whole extends Pick<Delta, "depth"> {
  bytes: Buffer;
}

/**
 * An agent sends its whole history with every call, so a call is stored as what it adds to an earlier one.
 * The short records written last are kept whole, since the next call is most likely to build on them.
 */
export class CallRecords {
  readonly #sketches = new RecentValues<number, Sketch & Pick<Delta, "depth">>(
    SKETCH_BYTES_KEPT,
    ({ rest }) => rest.length,
  );
  readonly #recent = new RecentValues<number, Whole & Pick<Delta, "pieces">>(
    WHOLE_BYTES_KEPT,
    ({ bytes }) => bytes.length,
    (seq, whole) => this.#keepSketch(seq, whole),
  );

  constructor(private readonly database: Database) {}

  /** `insert` stores the row, and returns its `seq`. */
  write(record: Parts, earlier: number | undefined, insert: (stored: StoredData) => number): number {
    const bytes = utf8Of(record, (length) => (isLong(length) ? allocateLong : Buffer.allocUnsafe)(length));
    // A write that was undone leaves its number free, so whatever was kept under a new row's number goes.
    if (bytes.length < DELTA_BYTES_MIN) return this.#forget(insert({ data: bytes, base: null, delta: null }));
    const found =
      earlier === undefined ? undefined : (this.#fromSketch(earlier, bytes) ?? this.#whole(earlier));
    const base = found && found.depth * BYTES_A_LINK_MIN < bytes.length ? found : undefined;
    const delta = deltaOf(bytes, base?.bytes ?? NOTHING, base ? base.depth + 1 : 0);
    const seq = insert({ data: "", base: base ? (earlier ?? null) : null, delta: packDelta(delta) });
    if (earlier !== undefined) this.#forget(earlier);
    const whole = { bytes, depth: delta.depth, pieces: delta.pieces };
    if (isLong(bytes.length)) this.#keepSketch(this.#forget(seq), whole);
    else this.#recent.set(this.#forget(seq), whole);
    return seq;
  }

  /** The record of one event, which leaves the cache as it is. */
  at(seq: number): string | undefined {
    return this.#whole(seq)?.bytes.toString();
  }

  #keepSketch(seq: number, { bytes, pieces, depth }: Whole & Pick<Delta, "pieces">): void {
    this.#sketches.set(seq, { ...sketchOf(bytes, pieces), depth });
  }

  #fromSketch(seq: number, later: Buffer): Whole | undefined {
    const sketch = this.#sketches.get(seq);
    const bytes = sketch && recordFrom(sketch, later);
    return sketch && bytes && { bytes, depth: sketch.depth };
  }

  #whole(seq: number): Whole | undefined {
    const recent = this.#recent.get(seq);
    if (recent) return recent;
    const stored = storedAt(this.database, seq);
    if (!stored?.delta) return stored && { bytes: Buffer.from(stored.data), depth: 0 };
    const delta = unpackDelta(stored.delta);
    const bytes = rebuilt(this.database, delta, stored.base);
    return bytes && { bytes, depth: delta.depth };
  }

  #forget(seq: number): number {
    this.#sketches.take(seq);
    this.#recent.take(seq);
    return seq;
  }
}

const storedAt = (database: Database, seq: number | null): StoredData | undefined =>
  database.get("SELECT data, base, delta FROM events WHERE seq = ?", seq);

/** Works from the newest link down, so that each byte is copied once however long the chain is. */
export function rebuilt(database: Database, delta: Delta, base: number | null): Buffer | undefined {
  const bytes = Buffer.allocUnsafe(lengthOf(delta));
  let gaps = fillGaps(bytes, [{ from: 0, to: 0, length: bytes.length }], delta);
  for (let seq = base; gaps.length > 0; ) {
    const link = storedAt(database, seq);
    if (!link) return undefined;
    if (link.delta) {
      [gaps, seq] = [fillGaps(bytes, gaps, unpackDelta(link.delta)), link.base];
    } else {
      const source = Buffer.from(link.data);
      for (const { from, to, length } of gaps.splice(0)) source.copy(bytes, to, from, from + length);
    }
  }
  return bytes;
}

import { byteLengthOf, joined, type Rope } from "../json/utf8.js";
import type { Database } from "./database.js";
import { type Delta, fillGaps, lengthOf, packDelta, unpackDelta } from "./delta.js";
import { RecentValues } from "./recent-values.js";
import { deltaBetween, type Sketch, sketchOf, spansOf } from "./sketch.js";
import { type Span, SpanFinder } from "./spans.js";

/** A shorter record is stored as it is. */
const DELTA_BYTES_MIN = 2048;
/** A chain of deltas starts afresh once it has a link for every so many bytes, which bounds a read. */
const BYTES_A_LINK_MIN = 256;
const SKETCH_BYTES_KEPT = 192 * 1024 * 1024;
const ROLLOUTS_KEPT = 8192;
const NOTHING: Sketch = { rest: Buffer.alloc(0), spans: [] };

/** The columns that hold an event's data. */
export interface StoredData {
  data: string | Buffer;
  base: number | null;
  delta: Buffer | null;
}

export interface CallRecord {
  /** JSON. */
  data: Rope;
  /** The one that has looked at the call's request and answer. */
  finder?: SpanFinder;
}

type Base = Sketch & Pick<Delta, "depth">;

/** An agent sends its whole history with every call, so a call is stored as what it adds to an earlier one. */
export class CallRecords {
  /** Of each conversation's last record. */
  readonly #sketches = new RecentValues<number, Base>(SKETCH_BYTES_KEPT, ({ rest }) => rest.length);
  /** By rollout: of its last record that has any. */
  readonly #spans = new RecentValues<string, readonly Span[]>(ROLLOUTS_KEPT);

  constructor(private readonly database: Database) {}

  /** For a rollout's next call. */
  finderFor(rolloutId: string): SpanFinder {
    return new SpanFinder(this.#spans.get(rolloutId));
  }

  /** `insert` stores the row, and returns its `seq`. */
  write(
    rolloutId: string,
    { data, finder = new SpanFinder() }: CallRecord,
    earlier: number | undefined,
    insert: (stored: StoredData) => number,
  ): number {
    const length = byteLengthOf(data);
    if (length < DELTA_BYTES_MIN) {
      const seq = insert({ data: joined(data), base: null, delta: null });
      // A write that was undone leaves its number free, so whatever was kept under a new row's number goes.
      this.#sketches.take(seq);
      return seq;
    }
    const kept = earlier === undefined ? undefined : this.#sketches.take(earlier);
    const found = finder.find(kept?.spans ?? [], data);
    const usable = found.length === kept?.spans.length ? kept : this.#fromDisk(earlier);
    const base = usable && usable.depth * BYTES_A_LINK_MIN < length ? usable : undefined;
    const later = sketchOf(data, base === kept ? found : []);
    const delta = deltaBetween(base ?? NOTHING, later, base ? base.depth + 1 : 0);
    const seq = insert({ data: "", base: base ? (earlier ?? null) : null, delta: packDelta(delta) });
    const spans = spansOf(data, delta.pieces, later.spans);
    const isSame = spans.length === later.spans.length && spans.every((span) => later.spans.includes(span));
    this.#sketches.set(seq, { ...(isSame ? later : sketchOf(data, spans)), depth: delta.depth });
    if (spans.length > 0) this.#spans.set(rolloutId, spans);
    return seq;
  }

  /** The record of one event. */
  at(seq: number): Buffer | undefined {
    const kept = this.#sketches.get(seq);
    return (kept?.spans.length === 0 ? kept : this.#fromDisk(seq))?.rest;
  }

  #fromDisk(seq: number | undefined): Base | undefined {
    const stored = seq === undefined ? undefined : storedAt(this.database, seq);
    if (!stored?.delta) return stored && { rest: Buffer.from(stored.data), spans: [], depth: 0 };
    const delta = unpackDelta(stored.delta);
    const rest = rebuilt(this.database, delta, stored.base);
    return rest && { rest, spans: [], depth: delta.depth };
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

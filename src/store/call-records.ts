import { RawJson } from "../json/raw-json.js";
import type { Growth } from "../schemas/event.js";
import { abridged, type History, historiesIn } from "./abridging.js";
import type { Database } from "./database.js";
import { deltaOf, fillGaps, type Gap, lengthOf, type Piece, packDelta, unpackDelta } from "./delta.js";
import { RecentValues } from "./recent-values.js";
import { recordFrom, type Sketch, sketchOf } from "./sketch.js";

/** A shorter record is stored as it is. */
const DELTA_BYTES_MIN = 2048;
/** A chain of deltas starts afresh once it has a link for every so many bytes, which bounds a read. */
const BYTES_A_LINK_MIN = 256;
/** A shorter record is read whole as quickly. */
const ABRIDGED_BYTES_MIN = 16 * 1024;
const WHOLE_BYTES_KEPT = 24 * 1024 * 1024;
const SKETCH_BYTES_KEPT = 192 * 1024 * 1024;
const NOTHING = Buffer.alloc(0);

/** The columns that hold an event's data. */
export interface StoredData {
  data: string | Buffer;
  base: number | null;
  delta: Buffer | null;
}

interface Whole {
  bytes: Buffer;
  depth: number;
  /** Those of its delta. */
  pieces: readonly Piece[];
  /** Once a reader has asked for its growth. */
  histories?: readonly History[];
}

export interface ReadRecord {
  text(): string;
  growth(): Growth | undefined;
}

/**
 * An agent sends its whole history with every call, so a call is stored as what it adds to an earlier one.
 * The records met last are kept whole, since the next call is most likely to build on them.
 */
export class CallRecords {
  readonly #sketches = new RecentValues<Sketch & Pick<Whole, "depth">>(
    SKETCH_BYTES_KEPT,
    ({ rest }) => rest.length,
  );
  readonly #recent: RecentValues<Whole>;

  constructor(
    private readonly database: Database,
    role: "writer" | "reader",
  ) {
    this.#recent = new RecentValues(
      WHOLE_BYTES_KEPT,
      ({ bytes }) => bytes.length,
      (seq, { bytes, pieces, depth }) =>
        role === "writer" && this.#sketches.set(seq, { ...sketchOf(bytes, pieces), depth }),
    );
  }

  /** `insert` stores the row, and returns its `seq`. */
  write(bytes: Buffer, earlier: number | undefined, insert: (stored: StoredData) => number): number {
    if (bytes.length < DELTA_BYTES_MIN) return this.#keep(insert({ data: bytes, base: null, delta: null }));
    const found =
      earlier === undefined ? undefined : (this.#fromSketch(earlier, bytes) ?? this.#whole(earlier));
    const base = found && found.depth * BYTES_A_LINK_MIN < bytes.length ? found : undefined;
    const delta = deltaOf(bytes, base?.bytes ?? NOTHING, base ? base.depth + 1 : 0);
    const seq = insert({ data: "", base: base ? (earlier ?? null) : null, delta: packDelta(delta) });
    if (earlier !== undefined) this.#keep(earlier);
    return this.#keep(seq, { bytes, depth: delta.depth, pieces: delta.pieces });
  }

  /** Undefined if its rollout has been deleted meanwhile. */
  read(seq: number, stored: StoredData): ReadRecord | undefined {
    if (stored.delta === null) return { text: () => String(stored.data), growth: () => undefined };
    const whole = this.#rebuilt(stored);
    const { base: after } = stored;
    const base = after === null ? undefined : this.#recent.get(after);
    if (after !== null) this.#keep(after);
    this.#keep(seq, whole);
    if (!whole) return undefined;
    const { bytes, pieces } = whole;
    let growth: Growth | undefined;
    function findGrowth(record: Whole): Growth | undefined {
      if (record.histories || bytes.length < ABRIDGED_BYTES_MIN) return growth;
      const short =
        base?.histories && abridged({ bytes: base.bytes, histories: base.histories }, bytes, pieces);
      record.histories = short?.histories ?? historiesIn(bytes);
      if (short && after !== null)
        growth = { after, before: new RawJson(short.before), now: new RawJson(short.now) };
      return growth;
    }
    return { text: () => bytes.toString(), growth: () => findGrowth(whole) };
  }

  /** The record of one event, which leaves the cache as it is. */
  at(seq: number): string | undefined {
    return this.#whole(seq)?.bytes.toString();
  }

  #fromSketch(seq: number, later: Buffer): Whole | undefined {
    const sketch = this.#sketches.get(seq);
    const bytes = sketch && recordFrom(sketch, later);
    return sketch && bytes && { bytes, depth: sketch.depth, pieces: [] };
  }

  #whole(seq: number): Whole | undefined {
    return this.#recent.get(seq) ?? this.#rebuilt(this.#stored(seq));
  }

  #stored(seq: number): StoredData | undefined {
    return this.database.get("SELECT data, base, delta FROM events WHERE seq = ?", seq);
  }

  /** Works from the newest link down, so that each byte is copied once however long the chain is. */
  #rebuilt(top: StoredData | undefined): Whole | undefined {
    if (!top?.delta) return top && { bytes: Buffer.from(top.data), depth: 0, pieces: [] };
    const delta = unpackDelta(top.delta);
    const bytes = Buffer.allocUnsafe(lengthOf(delta));
    let gaps: Gap[] = fillGaps(bytes, [{ from: 0, to: 0, length: bytes.length }], delta);
    for (let seq = top.base; gaps.length > 0; ) {
      if (seq === null) return undefined;
      const known = this.#recent.get(seq)?.bytes;
      const link = known ? { data: known, base: null, delta: null } : this.#stored(seq);
      if (!link) return undefined;
      if (link.delta) {
        [gaps, seq] = [fillGaps(bytes, gaps, unpackDelta(link.delta)), link.base];
      } else {
        const source = known ?? Buffer.from(link.data);
        for (const { from, to, length } of gaps.splice(0)) source.copy(bytes, to, from, from + length);
      }
    }
    return { bytes, depth: delta.depth, pieces: delta.pieces };
  }

  /** Whatever was kept under that number goes, since a write that was undone leaves its number free. */
  #keep(seq: number, whole?: Whole): number {
    this.#sketches.delete(seq);
    this.#recent.delete(seq);
    if (whole) this.#recent.set(seq, whole);
    return seq;
  }
}

import type { Database } from "./database.js";
import { deltaOf, fillGaps, type Gap, lengthOf, packDelta, unpackDelta } from "./delta.js";

/** A shorter record is stored as it is. */
const DELTA_BYTES_MIN = 2048;
/** A chain of deltas starts afresh once it has a link for every so many bytes, which bounds a read. */
const BYTES_A_LINK_MIN = 256;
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
}

/**
 * An agent sends its whole history with every call, so a call is stored as what it adds to an earlier one.
 * The records met last are kept whole, since the next call is most likely to build on them.
 */
export class CallRecords {
  readonly #recent = new Map<number, Whole>();
  #recentBytes = 0;

  constructor(
    private readonly database: Database,
    private readonly recentBytesMax: number,
  ) {}

  /** `insert` stores the row, and returns its `seq`. */
  write(bytes: Buffer, earlier: number | undefined, insert: (stored: StoredData) => number): number {
    if (bytes.length < DELTA_BYTES_MIN) return this.#keep(insert({ data: bytes, base: null, delta: null }));
    const found = earlier === undefined ? undefined : this.#whole(earlier);
    const base = found && found.depth * BYTES_A_LINK_MIN < bytes.length ? found : undefined;
    const delta = deltaOf(bytes, base?.bytes ?? NOTHING, base ? base.depth + 1 : 0);
    const seq = insert({ data: "", base: base ? (earlier ?? null) : null, delta: packDelta(delta) });
    if (earlier !== undefined) this.#forget(earlier);
    return this.#keep(seq, { bytes, depth: delta.depth });
  }

  /** Undefined if its rollout has been deleted meanwhile. */
  read(seq: number, stored: StoredData): string | undefined {
    if (stored.delta === null) return String(stored.data);
    const whole = this.#rebuilt(stored);
    if (stored.base !== null) this.#forget(stored.base);
    this.#keep(seq, whole);
    return whole?.bytes.toString();
  }

  /** The record of one event, which leaves the cache as it is. */
  at(seq: number): string | undefined {
    return this.#whole(seq)?.bytes.toString();
  }

  #whole(seq: number): Whole | undefined {
    return this.#recent.get(seq) ?? this.#rebuilt(this.#stored(seq));
  }

  #stored(seq: number): StoredData | undefined {
    return this.database.get("SELECT data, base, delta FROM events WHERE seq = ?", seq);
  }

  /** Works from the newest link down, so that each byte is copied once however long the chain is. */
  #rebuilt(top: StoredData | undefined): Whole | undefined {
    if (!top?.delta) return top && { bytes: Buffer.from(top.data), depth: 0 };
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
    return { bytes, depth: delta.depth };
  }

  /** Whatever was kept under that number goes, since a write that was undone leaves its number free. */
  #keep(seq: number, whole?: Whole): number {
    this.#forget(seq);
    if (whole) this.#recent.set(seq, whole);
    this.#recentBytes += whole?.bytes.length ?? 0;
    for (const oldest of this.#recent.keys()) {
      if (this.#recentBytes <= this.recentBytesMax) break;
      this.#forget(oldest);
    }
    return seq;
  }

  #forget(seq: number): void {
    this.#recentBytes -= this.#recent.get(seq)?.bytes.length ?? 0;
    this.#recent.delete(seq);
  }
}

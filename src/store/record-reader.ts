import { RawJson } from "../json/raw-json.js";
import { joined, type Rope } from "../json/utf8.js";
import type { Growth } from "../schemas/event.js";
import { abridged, type History, historiesIn } from "./abridging.js";
import { rebuilt, type StoredData } from "./call-records.js";
import type { Database } from "./database.js";
import { lengthOf, unpackDelta } from "./delta.js";
import { RecentValues } from "./recent-values.js";
import { withDelta } from "./rope.js";

/** A shorter record is read whole as quickly. */
const ABRIDGED_BYTES_MIN = 16 * 1024;

const WHOLE_BYTES_KEPT = 24 * 1024 * 1024;

interface Earlier {
  rope: Rope;
  length: number;
  /** Once its growth, or that of the next record, has been asked for. */
  histories?: readonly History[];
}

export interface ReadRecord {
  text(): string;
  growth(): Growth | undefined;
}

/** Reads one rollout's records in order, each from the one that it was stored as a change of. */
export class RecordReader {
  readonly #recent = new RecentValues<number, Earlier>(WHOLE_BYTES_KEPT, ({ length }) => length);

  constructor(private readonly database: Database) {}

  /** Undefined if its rollout has been deleted meanwhile. */
  read(seq: number, stored: StoredData): ReadRecord | undefined {
    if (stored.delta === null) return { text: () => String(stored.data), growth: () => undefined };
    const [delta, after] = [unpackDelta(stored.delta), stored.base];
    const base = after === null ? undefined : this.#recent.take(after);
    const rope = base ? withDelta(base.rope, delta) : [rebuilt(this.database, delta, after)];
    if (!rope.every((part) => part !== undefined)) return undefined;
    const record: Earlier = { rope, length: lengthOf(delta) };
    this.#recent.set(seq, record);
    return {
      text: () => joined(rope).toString(),
      growth() {
        if (!base || after === null || base.length < ABRIDGED_BYTES_MIN) return undefined;
        base.histories ??= historiesIn(joined(base.rope));
        const short = abridged(base.rope, base.histories, rope, delta.pieces);
        record.histories = short?.histories;
        return short && { after, before: new RawJson(short.before), now: new RawJson(short.now) };
      },
    };
  }
}

import type { ListQuery, RolloutSummary } from "../rollout/inspection.js";
import type { Database } from "./database.js";

const PAGE_LENGTH_DEFAULT = 50;
const ROWS_AT_ONCE = 200;
/** One request searches for this long at most, so that no filter can hold up the gateway. */
const SEARCH_MS_MAX = 20;
/** Shorter text is more likely a word than the start of an id. */
const ID_PREFIX_LENGTH_MIN = 6;

export type StoredSummary = Omit<RolloutSummary, "run" | "status" | "elapsed_ms"> & { run: number };

/** Where a walk stands: the value that it is sorted by, and the rollout among those that share it. */
interface Position {
  key: number;
  seq: number;
}

const ORDERS = {
  newest: { isAscending: false },
  oldest: { isAscending: true },
  longest: { isAscending: false, column: "duration_ms", index: "rollouts_by_duration" },
  "lowest-reward": { isAscending: true, column: "reward", index: "rollouts_by_reward" },
  "highest-reward": { isAscending: false, column: "reward", index: "rollouts_by_reward" },
};

const MATCHES = `run = @run AND state = ifnull(@state, state) AND cause = ifnull(@cause, cause)
  AND (@reason IS NULL OR (state = 'failed' AND reason = @reason)) AND is_unclean >= @unconfirmed
  AND (@like IS NULL OR error_message LIKE @like ESCAPE '\\' OR id LIKE substr(@like, 2) ESCAPE '\\'
    OR (SELECT input LIKE @like ESCAPE '\\' FROM payloads WHERE rollout = seq))`;

/** Finds rollouts for people: by the start of an id, or filtered and sorted a page at a time. */
export class Listing {
  constructor(private readonly database: Database) {}

  idsStartingWith(prefix: string, limit: number): string[] {
    const sql =
      "SELECT id FROM rollouts WHERE id >= @prefix AND id < @prefix || char(1114111) ORDER BY id LIMIT @limit";
    return this.database.all<{ id: string }>(sql, { prefix, limit }).map(({ id }) => id);
  }

  summary(id: string): StoredSummary | undefined {
    const row = this.database.get<StoredSummary>(
      `SELECT id, run, task_index AS "index", sample, try, state, is_cancelling AND state = 'running' AS is_cancelling,
         is_unclean AS is_unconfirmed, nullif(cause, '') AS cause, nullif(fault, '') AS fault,
         substr(error_message, 1, 2000) AS error, reward, duration_ms, leftovers, controller, created_at,
         started_at, finished_at, substr(input, 1, 200) AS input_preview
       FROM rollouts JOIN payloads ON rollout = seq WHERE id = ?`,
      id,
    );
    return (
      row && {
        ...row,
        is_cancelling: Boolean(row.is_cancelling),
        is_unconfirmed: Boolean(row.is_unconfirmed),
      }
    );
  }

  page(run: number, query: ListQuery): { ids: string[]; cursor: string | null } {
    const { search = "", limit = PAGE_LENGTH_DEFAULT, cursor } = query;
    const byId =
      search.length >= ID_PREFIX_LENGTH_MIN && !cursor ? this.idsStartingWith(search, limit + 1) : [];
    if (byId.length > 0 && byId.length <= limit) return { ids: byId, cursor: null };

    const ids: string[] = [];
    const deadline = performance.now() + SEARCH_MS_MAX;
    for (const { id, key, seq } of this.#walk(run, query)) {
      if (id !== null) ids.push(id);
      if (ids.length === limit || performance.now() > deadline) return { ids, cursor: `${key}:${seq}` };
    }
    return { ids, cursor: null };
  }

  /** Goes along one index, and yields every row with its id only if it matches. */
  *#walk(run: number, query: ListQuery): Generator<Position & { id: string | null }> {
    const order: { isAscending: boolean; column?: string; index?: string } = ORDERS[query.sort ?? "newest"];
    const { column, isAscending } = order;
    const [beyond, direction] = isAscending ? [">", "ASC"] : ["<", "DESC"];
    const source = column ? `INDEXED BY ${order.index} WHERE run = @run` : narrowestInOrder(query);
    const { least, most } = this.#bounds(run);
    const filters = {
      run,
      end: isAscending ? most : least,
      state: query.state ?? null,
      cause: query.cause ?? null,
      reason: query.reason ?? null,
      unconfirmed: Number(query.unconfirmed === true),
      like: query.search ? `%${query.search.replace(/[\\%_]/g, "\\$&")}%` : null,
    };
    const read = (position: Position, range: string, sort: string): (Position & { id: string | null })[] =>
      this.database.all(
        `SELECT ${column ?? 0} AS key, seq, iif(${MATCHES}, id, NULL) AS id FROM rollouts ${source} AND ${range}
         ORDER BY ${sort} LIMIT ${ROWS_AT_ONCE}`,
        { ...filters, ...position },
      );

    const start = isAscending ? [-Infinity, least - 1] : [Infinity, most + 1];
    const [key = 0, seq = 0] = query.cursor?.split(":").map(Number) ?? start;
    const onward = `seq ${beyond} @seq AND @end ${beyond}= seq`;
    for (let position: Position | undefined = { key, seq }; position; ) {
      // Two steps, because SQLite seeks by only the first part of a pair that ends in a rowid.
      let rows = read(position, column ? `${column} = @key AND ${onward}` : onward, `seq ${direction}`);
      if (rows.length === 0 && column) {
        rows = read(position, `${column} ${beyond} @key`, `${column} ${direction}, seq ${direction}`);
      }
      yield* rows;
      const last = rows.at(-1);
      position = last && { key: last.key, seq: last.seq };
    }
  }

  /** A run's rollouts mostly stand together, so the table itself serves as their index. */
  #bounds(run: number): { least: number; most: number } {
    const ends = (end: string): string =>
      `(SELECT ${end}((SELECT ${end}(seq) FROM rollouts WHERE run = @run AND state = column1))
        FROM (VALUES ('queuing'), ('running'), ('succeeded'), ('failed')))`;
    const sql = `SELECT ${ends("min")} AS least, ${ends("max")} AS most`;
    const bounds = this.database.get<Record<"least" | "most", number | null>>(sql, { run });
    return { least: bounds?.least ?? 0, most: bounds?.most ?? 0 };
  }
}

function narrowestInOrder({ unconfirmed, reason, state }: ListQuery): string {
  if (unconfirmed) return "INDEXED BY rollouts_unclean WHERE run = @run AND is_unclean";
  if (reason !== undefined)
    return "INDEXED BY rollouts_by_reason WHERE run = @run AND state = 'failed' AND reason = @reason";
  if (state) return "INDEXED BY rollouts_by_state WHERE run = @run AND state = @state";
  return "NOT INDEXED WHERE true";
}

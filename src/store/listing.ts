import { withPlainLetters } from "../json/escapes.js";
import type { ListQuery, RolloutSummary } from "../schemas/inspection.js";
import type { Database } from "./database.js";

export const INPUT_PREVIEW_LENGTH = 200;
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
  "lowest-reward": { isAscending: true, column: "score", index: "rollouts_by_score" },
  "highest-reward": { isAscending: false, column: "score", index: "rollouts_by_score" },
};

const FILTERS = `run = @run AND state = ifnull(@state, state) AND cause = ifnull(@cause, cause)
  AND (@reason IS NULL OR reason = @reason) AND (@pattern IS NULL OR pattern = @pattern)
  AND (@task IS NULL OR task_index = @task) AND (@step IS NULL OR step = @step)
  AND iif(@unconfirmed, is_unclean, is_retried = @replaced)`;

const MATCHES = `${FILTERS} AND (@search IS NULL OR substr(id, 1, length(@search)) = @search
  OR mentions(@folded, error_message, (SELECT input FROM payloads WHERE rollout = seq), (
    SELECT json_extract(report, '$.stderr_tail', '$.stdout_tail', '$.details.setup_tail', '$.details.check_tail')
    FROM reports WHERE rollout = seq)))`;

const fold = (text: string): string => text.normalize().toLowerCase();

/** JSON may spell any character as an escape, and Python's does so for all but ASCII. */
const unescaped = (json: string): string =>
  json.replace(/\\(?:u[\da-fA-F]{4}|["\\/bfnrt])/g, (sequence) => JSON.parse(`"${sequence}"`));

const mentions = (folded: string, error: string | null, ...documents: (string | null)[]): number =>
  Number(
    [error, ...documents.map((json) => json && unescaped(json))].some(
      (text) => text && fold(text).includes(folded),
    ),
  );

function filtersOf(run: number, query: ListQuery): Record<string, unknown> {
  const { state = null, cause = null, reason = null, pattern = null, task = null, step = null } = query;
  return {
    run,
    state,
    cause,
    reason,
    pattern,
    task,
    step,
    unconfirmed: Number(query.unconfirmed === true),
    replaced: Number(query.replaced === true),
  };
}

/** Finds rollouts for people: by the start of an id, or filtered and sorted a page at a time. */
export class Listing {
  constructor(private readonly database: Database) {
    database.define("mentions", mentions);
  }

  idsStartingWith(prefix: string, limit: number): string[] {
    const sql =
      "SELECT id FROM rollouts WHERE id >= @prefix AND id < @prefix || char(1114111) ORDER BY id LIMIT @limit";
    return this.database.all<{ id: string }>(sql, { prefix, limit }).map(({ id }) => id);
  }

  summary(id: string): StoredSummary | undefined {
    const row = this.database.get<StoredSummary>(
      `SELECT id, run, task_index AS "index", sample, try, state, is_cancelling AND state = 'running' AS is_cancelling,
         is_unclean AS is_unconfirmed, nullif(cause, '') AS cause, nullif(fault, '') AS fault,
         nullif(reason, '') AS reason, stage, is_retried AS is_replaced,
         substr(error_message, 1, 2000) AS error, reward, score, duration_ms, leftovers, controller, created_at,
         started_at, finished_at, substr(input, 1, ${INPUT_PREVIEW_LENGTH}) AS input_preview
       FROM rollouts JOIN payloads ON rollout = seq WHERE id = ?`,
      id,
    );
    return (
      row && {
        ...row,
        is_cancelling: Boolean(row.is_cancelling),
        input_preview: withPlainLetters(row.input_preview),
        is_replaced: Boolean(row.is_replaced),
        is_unconfirmed: Boolean(row.is_unconfirmed),
      }
    );
  }

  page(run: number, query: ListQuery): { ids: string[]; cursor: string | null } {
    const { search = "", limit = PAGE_LENGTH_DEFAULT, cursor } = query;
    const byId =
      search.length >= ID_PREFIX_LENGTH_MIN && !cursor ? this.idsStartingWith(search, limit + 1) : [];
    const isListed = (id: string): unknown =>
      this.database.get(`SELECT 1 FROM rollouts WHERE id = @id AND ${FILTERS}`, {
        id,
        ...filtersOf(run, query),
      });
    if (byId.length <= limit && byId.some(isListed)) return { ids: byId.filter(isListed), cursor: null };

    const ids: string[] = [];
    let reached = cursor ?? null;
    const deadline = performance.now() + SEARCH_MS_MAX;
    for (const { id, key, seq } of this.#walk(run, query)) {
      // A full page has a cursor only once there is something to go on to.
      if (id !== null && ids.length === limit) return { ids, cursor: reached };
      if (id !== null) ids.push(id);
      reached = `${key}:${seq}`;
      if (performance.now() > deadline) return { ids, cursor: reached };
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
      ...filtersOf(run, query),
      end: isAscending ? most : least,
      search: query.search || null,
      folded: fold(query.search ?? ""),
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

function narrowestInOrder({ unconfirmed, reason, state, task, step }: ListQuery): string {
  if (unconfirmed) return "INDEXED BY rollouts_unclean WHERE run = @run AND is_unclean";
  if (task !== undefined) return "INDEXED BY rollouts_by_task WHERE run = @run AND task_index = @task";
  if (step !== undefined) return "INDEXED BY rollouts_by_step WHERE run = @run AND step = @step";
  if (reason)
    return "INDEXED BY rollouts_by_reason WHERE run = @run AND state = 'failed' AND reason = @reason";
  if (state) return "INDEXED BY rollouts_by_state WHERE run = @run AND state = @state";
  return "NOT INDEXED WHERE true";
}

import type { ListQuery, RolloutSummary } from "../schemas/inspection.js";
import type { Database } from "./database.js";
import { IS_CUT_SHORT } from "./rows.js";

const PAGE_LENGTH_DEFAULT = 50;
const ROWS_AT_ONCE = 200;
/** One request searches for this long at most, so that no filter can hold up the gateway. */
const SEARCH_MS_MAX = 20;
/** Shorter text is more likely a word than the start of an id. */
const ID_PREFIX_LENGTH_MIN = 6;

export type StoredSummary = Omit<
  RolloutSummary,
  "run" | "status" | "elapsed_ms" | "task_name" | "last_line" | "input_preview"
> & { run: number; input: string };

/** `isAbandoned`: its process has died, so what is running was interrupted. */
export type StoredQuery = Omit<ListQuery, "task"> & { task?: number; isAbandoned?: boolean };

/** Where a walk stands: the value that it is sorted by, and the rollout among those that share it. */
interface Position {
  /** Null among those that have no such value, which come last. */
  key: number | null;
  seq: number;
}

const ORDERS = {
  newest: { isAscending: false },
  oldest: { isAscending: true },
  longest: { isAscending: false, column: "duration_ms", index: "rollouts_by_duration" },
  "lowest-reward": { isAscending: true, column: "score", index: "rollouts_by_score" },
  "highest-reward": { isAscending: false, column: "score", index: "rollouts_by_score" },
};

const FILTERS = `run = @run AND state = ifnull(@state, state)
  AND (@cause IS NULL OR cause = @cause AND state IN ('succeeded', 'failed'))
  AND (@interrupted IS NULL OR @interrupted = (${IS_CUT_SHORT} OR @isAbandoned AND state = 'running'))
  AND (@reason IS NULL OR reason = @reason) AND (@pattern IS NULL OR pattern = @pattern)
  AND (@task IS NULL OR task_index = @task) AND (@step IS NULL OR step = @step)
  AND iif(@unconfirmed, is_unclean, is_retried = @replaced)`;

const MATCHES = `${FILTERS} AND (@search IS NULL OR substr(id, 1, length(@search)) = @search
  OR mentions(@folded, error_message, (SELECT input FROM payloads WHERE rollout = seq), (
    SELECT concat_ws(char(10), report ->> 'stderr_tail', report ->> 'stdout_tail', report ->> '$.details.setup_tail',
      report ->> '$.details.check_tail') FROM reports WHERE rollout = seq)))`;

const fold = (text: string): string => text.normalize().toLowerCase();

/** JSON may spell any character as an escape, and Python's does so for all but ASCII. */
const unescaped = (json: string): string =>
  json.replace(/\\(?:u[\da-fA-F]{4}|["\\/bfnrt])/g, (sequence) => JSON.parse(`"${sequence}"`));

const mentions = (folded: string, error: string | null, input: string | null, tails: string | null): number =>
  Number([error, input && unescaped(input), tails].some((text) => text && fold(text).includes(folded)));

function filtersOf(run: number, query: StoredQuery): Record<string, unknown> {
  const { state = null, cause = null, reason = null, pattern = null, task = null, step = null } = query;
  return {
    run,
    state,
    cause: cause === "none" ? "" : cause,
    interrupted: query.interrupted === undefined ? null : Number(query.interrupted),
    isAbandoned: Number(query.isAbandoned === true),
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
         started_at, finished_at, input
       FROM rollouts JOIN payloads ON rollout = seq WHERE id = ?`,
      id,
    );
    return (
      row && {
        ...row,
        is_cancelling: Boolean(row.is_cancelling),
        is_replaced: Boolean(row.is_replaced),
        is_unconfirmed: Boolean(row.is_unconfirmed),
      }
    );
  }

  page(run: number, query: StoredQuery): { ids: string[]; cursor: string | null } {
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
      reached = `${key ?? "none"}:${seq}`;
      if (performance.now() > deadline) return { ids, cursor: reached };
    }
    return { ids, cursor: null };
  }

  /** Goes along one index, and yields every row with its id only if it matches. */
  *#walk(run: number, query: StoredQuery): Generator<Position & { id: string | null }> {
    const order: { isAscending: boolean; column?: string; index?: string } = ORDERS[query.sort ?? "newest"];
    const { column, isAscending } = order;
    const [beyond, direction] = isAscending ? [">", "ASC"] : ["<", "DESC"];
    const { least, most } = this.#bounds(run);
    const filters = {
      ...filtersOf(run, query),
      ...{ least, most },
      search: query.search || null,
      folded: fold(query.search ?? ""),
    };
    type Row = Position & { id: string | null };
    const read = (position: Position, source: string, range: string, sort: string): Row[] =>
      this.database.all(
        `SELECT ${column ?? 0} AS key, seq, iif(${MATCHES}, id, NULL) AS id FROM rollouts ${source} AND ${range}
         ORDER BY ${sort} LIMIT ${ROWS_AT_ONCE}`,
        { ...filters, ...position },
      );
    const onward = `seq ${beyond} @seq AND seq ${isAscending ? "<= @most" : ">= @least"}`;
    const first = isAscending ? least - 1 : most + 1;
    function after(position: Position): Row[] {
      if (!column || position.key === null) {
        const rows = read(position, narrowestInOrder(query), onward, `seq ${direction}`);
        return column
          ? rows.map(({ key, seq, id }) => ({ key: null, seq, id: key === null ? id : null }))
          : rows;
      }
      // Two steps, because SQLite seeks by only the first part of a pair that ends in a rowid.
      const sorted = `INDEXED BY ${order.index} WHERE run = @run`;
      const alike = read(position, sorted, `${column} = @key AND ${onward}`, `seq ${direction}`);
      if (alike.length > 0) return alike;
      const further = read(
        position,
        sorted,
        `${column} ${beyond} @key`,
        `${column} ${direction}, seq ${direction}`,
      );
      return further.length > 0 ? further : after({ key: null, seq: first });
    }

    const [key, seq = first] = query.cursor?.split(":") ?? [isAscending ? -Infinity : Infinity];
    let position: Position | undefined = { key: key === "none" ? null : Number(key), seq: Number(seq) };
    while (position) {
      const rows: Row[] = after(position);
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

function narrowestInOrder({ unconfirmed, reason, state, task, step }: StoredQuery): string {
  if (unconfirmed) return "INDEXED BY rollouts_unclean WHERE run = @run AND is_unclean";
  if (task !== undefined) return "INDEXED BY rollouts_by_task WHERE run = @run AND task_index = @task";
  if (step !== undefined) return "INDEXED BY rollouts_by_step WHERE run = @run AND step = @step";
  if (reason)
    return "INDEXED BY rollouts_by_reason WHERE run = @run AND state = 'failed' AND reason = @reason";
  if (state) return "INDEXED BY rollouts_by_state WHERE run = @run AND state = @state";
  return "NOT INDEXED WHERE true";
}

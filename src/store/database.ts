import Sqlite from "better-sqlite3";
import { checkpointInBackground } from "./checkpoints.js";
import { type Prepared, prepare, rowOf } from "./statement.js";

const PAGE_BYTES = 2048;
const BUSY_TIMEOUT_MS = 15_000;
/** Another process's commit takes a moment. A longer wait for it is spent in the event loop, not blocking it. */
const BLOCKING_WAIT_MS = 20;
const BUSY_RETRY_MS = 20;
/** The process that holds the lock may be suspended, and its user needs time to notice. */
const WRITE_WAIT_MS_MAX = 120_000;
const FOREIGN_WRITE_POLL_MS = 100;

export class StoreError extends Error {
  override readonly name = "StoreError";
}

/** SQL, or code for what SQL cannot convert. */
export type Migration = string | ((sqlite: Sqlite.Database) => void);

interface PendingWrite {
  work(): unknown;
  resolve(value: unknown): void;
  reject(error: unknown): void;
}

/**
 * One SQLite file that several processes may share. Reads are immediate. Writes are committed in groups,
 * and once `write` resolves they survive the process being killed.
 */
export class Database {
  readonly #sqlite: Sqlite.Database;
  readonly #statements = new Map<string, Prepared>();
  /** A transaction, or a savepoint when it is called inside one. */
  readonly #atomically: Sqlite.Transaction<(work: () => unknown) => unknown>;
  readonly #checkpointIfDue: () => void;
  readonly #watchers = new Set<() => void>();
  #pending: PendingWrite[] = [];
  #poll: NodeJS.Timeout | undefined;
  #blockedSince: number | undefined;
  #blockedMs = 0;

  /** `migrations[n]` takes the schema from version n to n + 1. A newer file is refused untouched. */
  constructor(
    readonly path: string,
    migrations: readonly Migration[],
  ) {
    this.#sqlite = new Sqlite(path, { timeout: BUSY_TIMEOUT_MS });
    try {
      this.#atomically = this.#sqlite.transaction((work: () => unknown) => work());
      this.#migrate(migrations);
      this.#sqlite.pragma(`busy_timeout = ${BLOCKING_WAIT_MS}`);
      this.#checkpointIfDue = checkpointInBackground(this.#sqlite);
    } catch (error) {
      this.#sqlite.close();
      throw this.#explained(error);
    }
  }

  get<Row>(sql: string, ...parameters: unknown[]): Row | undefined {
    const { statement, columns } = this.#prepared(sql);
    const values = statement.get(...parameters) as unknown[] | undefined;
    return values && rowOf<Row>(columns, values);
  }

  all<Row>(sql: string, ...parameters: unknown[]): Row[] {
    const { statement, columns } = this.#prepared(sql);
    return (statement.all(...parameters) as unknown[][]).map((values) => rowOf<Row>(columns, values));
  }

  /** The first rows, up to and with the one for which `isEnough` holds. */
  until<Row>(isEnough: (row: Row) => boolean, sql: string, ...parameters: unknown[]): Row[] {
    const { statement, columns } = this.#prepared(sql);
    const rows: Row[] = [];
    for (const values of statement.iterate(...parameters)) {
      const row = rowOf<Row>(columns, values as unknown[]);
      rows.push(row);
      if (isEnough(row)) break;
    }
    return rows;
  }

  /** Lets this connection's SQL call a function. */
  define(name: string, implementation: (...values: never[]) => unknown): void {
    this.#sqlite.function(
      name,
      { varargs: true, deterministic: true },
      implementation as (...values: unknown[]) => unknown,
    );
  }

  /** From now on, reads see nothing that is committed later. */
  freeze(): void {
    this.#sqlite.exec("BEGIN; SELECT 1 FROM sqlite_schema");
  }

  /** How long, in all, writes have waited for another process. */
  get blockedMs(): number {
    return this.#blockedMs + (this.#blockedSince === undefined ? 0 : performance.now() - this.#blockedSince);
  }

  run(sql: string, ...parameters: unknown[]): Sqlite.RunResult {
    return this.#prepared(sql).statement.run(...parameters);
  }

  /** Runs `work` atomically, in one commit with the other writes of this turn of the event loop. */
  write<Result>(work: () => Result): Promise<Result> {
    return new Promise((resolve, reject) => this.#enqueue([{ work, resolve, reject }]));
  }

  /** As `write`, and quicker for thousands of rows, because it comes first in its commit. */
  writeMany<Result>(work: () => Result): Promise<Result> {
    this.#commit();
    return this.write(work);
  }

  /** Calls back after each commit, by this process or another, until the returned function is called. */
  watch(onChange: () => void): () => void {
    this.#watchers.add(onChange);
    this.#poll ??= this.#pollForeignWrites();
    return () => {
      this.#watchers.delete(onChange);
      if (this.#watchers.size > 0) return;
      clearInterval(this.#poll);
      this.#poll = undefined;
    };
  }

  /** Commits what is pending first. */
  close(): void {
    clearInterval(this.#poll);
    this.#watchers.clear();
    if (this.#pending.length > 0 && this.#sqlite.open)
      this.#sqlite.pragma(`busy_timeout = ${BUSY_TIMEOUT_MS}`);
    while (this.#pending.length > 0) this.#commit(0);
    this.#sqlite.close();
  }

  #prepared(sql: string): Prepared {
    let prepared = this.#statements.get(sql);
    if (prepared === undefined) {
      prepared = prepare(this.#sqlite, sql);
      this.#statements.set(sql, prepared);
    }
    if (prepared.isChange && !this.#sqlite.inTransaction) {
      throw new Error(`Only write() may change the database: ${sql}`);
    }
    return prepared;
  }

  #commit(waitMsMax = WRITE_WAIT_MS_MAX): void {
    const [first, ...others] = this.#pending;
    if (!first) return;
    this.#pending = [];
    const settlements: (() => void)[] = [];
    try {
      this.#atomically.immediate(() => {
        // The first needs no savepoint, whose cost grows with the size of the write.
        const result = first.work();
        settlements.push(() => first.resolve(result));
        for (const write of others) settlements.push(this.#attempt(write));
      });
    } catch (error) {
      if (isBusy(error) && this.#awaitLock([first, ...others], waitMsMax)) return;
      this.#noteUnblocked();
      const areOthersUntried = settlements.length === 0 && !isBusy(error);
      for (const { reject } of areOthersUntried ? [first] : [first, ...others])
        reject(this.#explained(error));
      if (areOthersUntried) this.#enqueue(others);
      return;
    }
    this.#noteUnblocked();
    for (const settle of settlements) settle();
    this.#checkpointIfDue();
    this.#notify();
  }

  /** False once the writes have waited too long. */
  #awaitLock(writes: PendingWrite[], waitMsMax: number): boolean {
    this.#blockedSince ??= performance.now();
    if (performance.now() - this.#blockedSince >= waitMsMax) return false;
    this.#pending = writes;
    setTimeout(() => this.#commit(), BUSY_RETRY_MS);
    return true;
  }

  #noteUnblocked(): void {
    this.#blockedMs = this.blockedMs;
    this.#blockedSince = undefined;
  }

  #enqueue(writes: readonly PendingWrite[]): void {
    if (this.#pending.length === 0) setImmediate(() => this.#commit());
    for (const write of writes) this.#pending.push(write);
  }

  /** A write that throws is undone alone, unless SQLite has given up the whole transaction. */
  #attempt({ work, resolve, reject }: PendingWrite): () => void {
    try {
      const result = this.#atomically(work);
      return () => resolve(result);
    } catch (error) {
      if (!this.#sqlite.inTransaction) throw error;
      return () => reject(this.#explained(error));
    }
  }

  #notify(): void {
    for (const onChange of [...this.#watchers]) onChange();
  }

  #pollForeignWrites(): NodeJS.Timeout {
    const dataVersion = this.#sqlite.prepare("PRAGMA data_version").pluck();
    let seen = dataVersion.get();
    return setInterval(() => {
      const current = dataVersion.get();
      if (current === seen) return;
      seen = current;
      this.#notify();
    }, FOREIGN_WRITE_POLL_MS).unref();
  }

  #migrate(migrations: readonly Migration[]): void {
    const checkedVersion = (): number => {
      const version = this.#sqlite.pragma("user_version", { simple: true }) as number;
      if (version <= migrations.length) return version;
      throw new StoreError(
        `${this.path} was written by a newer Reins (schema ${version}; this one reads up to ${migrations.length}). ` +
          "Upgrade Reins, or choose another folder with --state.",
      );
    };
    const isCurrent = checkedVersion() === migrations.length;
    this.#configure();
    if (isCurrent) return;
    this.#atomically.immediate(() => {
      // Read again under the write lock: another process may have just done this.
      for (const migration of migrations.slice(checkedVersion())) {
        if (typeof migration === "string") this.#sqlite.exec(migration);
        else migration(this.#sqlite);
      }
      this.#sqlite.pragma(`user_version = ${migrations.length}`);
    });
  }

  #configure(): void {
    // Only a new file takes this. A commit changes a few bytes in each of ten pages, and writes them all whole.
    this.#sqlite.pragma(`page_size = ${PAGE_BYTES}`);
    // When two processes create the file together, this fails at once instead of waiting its turn.
    const deadline = Date.now() + BUSY_TIMEOUT_MS;
    for (;;) {
      try {
        this.#sqlite.pragma("journal_mode = WAL");
        break;
      } catch (error) {
        if (!isBusy(error) || Date.now() > deadline) throw error;
      }
    }
    this.#sqlite.pragma("synchronous = NORMAL");
    this.#sqlite.pragma("temp_store = MEMORY");
    this.#sqlite.pragma("foreign_keys = ON");
  }

  #explained(error: unknown): unknown {
    if (!(error instanceof Sqlite.SqliteError)) return error;
    return new StoreError(`Cannot use ${this.path}: ${error.message}.`, { cause: error });
  }
}

export function isBusy(error: unknown): boolean {
  return error instanceof Sqlite.SqliteError && error.code.startsWith("SQLITE_BUSY");
}

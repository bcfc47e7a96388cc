import Sqlite from "better-sqlite3";
import { checkpointInBackground } from "./checkpoints.js";
import { type Prepared, prepare, rowOf } from "./statement.js";

const BUSY_TIMEOUT_MS = 15_000;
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

  /** `migrations[n]` takes the schema from version n to n + 1. A newer file is refused untouched. */
  constructor(
    readonly path: string,
    migrations: readonly Migration[],
  ) {
    this.#sqlite = new Sqlite(path, { timeout: BUSY_TIMEOUT_MS });
    try {
      this.#atomically = this.#sqlite.transaction((work: () => unknown) => work());
      this.#migrate(migrations);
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

  run(sql: string, ...parameters: unknown[]): Sqlite.RunResult {
    return this.#prepared(sql).statement.run(...parameters);
  }

  /** Runs `work` atomically, in one commit with the other writes of this turn of the event loop. */
  write<Result>(work: () => Result): Promise<Result> {
    return new Promise((resolve, reject) => this.#enqueue([{ work, resolve, reject }]));
  }

  /** As `write`, and quicker for thousands of rows, because it comes first in its commit. */
  writeMany<Result>(work: () => Result): Promise<Result> {
    this.#flush();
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
    this.#flush();
    this.#sqlite.close();
  }

  #flush(): void {
    while (this.#pending.length > 0) this.#commit();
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

  #commit(): void {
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
      const areOthersUntried = settlements.length === 0 && !isBusy(error);
      for (const { reject } of areOthersUntried ? [first] : [first, ...others])
        reject(this.#explained(error));
      if (areOthersUntried) this.#enqueue(others);
      return;
    }
    for (const settle of settlements) settle();
    this.#checkpointIfDue();
    this.#notify();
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

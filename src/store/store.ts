import { chmodSync, existsSync, mkdirSync, statSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { BadInputError } from "../errors/bad-input.js";
import { type Clock, systemClock } from "../scope/clock.js";
import { messageOf } from "../scope/message.js";
import { Activities } from "./activities.js";
import { Claims } from "./claims.js";
import { Controllers } from "./controllers.js";
import { Database, StoreError } from "./database.js";
import { Endings } from "./endings.js";
import { Events } from "./events.js";
import { MIGRATIONS } from "./formats/index.js";
import { Jobs } from "./jobs.js";
import { LedgerRows } from "./ledger.js";
import { Listing } from "./listing.js";
import { Locks } from "./locks.js";
import { ModelTallies } from "./model-tallies.js";
import { Models } from "./models.js";
import { Results } from "./results.js";
import { Rollouts } from "./rollouts.js";
import { Runs } from "./runs.js";
import { Scores } from "./scores.js";
import { Sums } from "./sums.js";
import { Tries } from "./tries.js";

export const DATABASE_FILE = "reins.db";

/**
 * A state folder. Read through its parts at any time; change them only inside `write`:
 *
 *     await store.write(() => store.claims.claim(id, token));
 */
export class Store {
  readonly folder: string;
  readonly database: Database;
  readonly locks: Locks;
  readonly runs: Runs;
  readonly rollouts: Rollouts;
  readonly tries: Tries;
  readonly claims: Claims;
  readonly ledger: LedgerRows;
  readonly jobs: Jobs;
  readonly scores: Scores;
  readonly sums: Sums;
  readonly results: Results;
  readonly listing: Listing;
  readonly endings: Endings;
  readonly events: Events;
  readonly activities: Activities;
  readonly modelTallies: ModelTallies;
  readonly models: Models;
  readonly controllers: Controllers;
  readonly #inode: number;

  /** Creates the folder if need be, private to the user: it holds tasks and model traffic. */
  constructor(folder: string, clock: Clock = systemClock) {
    const now = (): number => clock.now() / 1000;
    this.folder = resolve(folder);
    makeStateFolder(this.folder);
    this.database = new Database(join(this.folder, DATABASE_FILE), MIGRATIONS);
    this.#inode = statSync(this.database.path).ino;
    this.locks = new Locks(join(this.folder, "locks"));
    this.runs = new Runs(this.database, this.locks, now);
    this.jobs = new Jobs(this.database);
    this.scores = new Scores(this.database, this.jobs);
    this.sums = new Sums(this.database);
    this.results = new Results(this.database);
    this.listing = new Listing(this.database);
    this.ledger = new LedgerRows(this.database);
    this.endings = new Endings(this.database, this.scores, now);
    this.tries = new Tries(this.database, this.endings, now);
    this.activities = new Activities(this.database);
    this.modelTallies = new ModelTallies(this.database);
    this.events = new Events(this.database, this.endings, this.activities, this.modelTallies, now);
    this.rollouts = new Rollouts(this.database, this.endings, this.activities, now);
    this.claims = new Claims(this.database, this.endings, this.events, this.activities, now);
    this.models = new Models(this.database);
    this.controllers = new Controllers(this.database, now);
  }

  /** An open database reads on after its file is deleted, and would show what is no longer so. */
  requireFolder(): void {
    if (statSync(this.database.path, { throwIfNoEntry: false })?.ino === this.#inode) return;
    throw new StoreError(
      `The state folder ${this.folder} was deleted. Start this command again to see a new one.`,
    );
  }

  /** Random, and made once with the folder. */
  secret(): string {
    return this.database.get<{ secret: string }>("SELECT secret FROM gateway")?.secret ?? "";
  }

  write<Result>(work: () => Result): Promise<Result> {
    return this.database.write(work);
  }

  watch(onChange: () => void): () => void {
    return this.database.watch(onChange);
  }

  /** Resolves at the next commit by any process, after the time is up, or once the signal aborts. */
  nextChange(timeoutMs: number, signal?: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      const finish = (): void => {
        unwatch();
        clearTimeout(timer);
        signal?.removeEventListener("abort", finish);
        resolve();
      };
      const unwatch = this.watch(finish);
      const timer = setTimeout(finish, timeoutMs);
      signal?.addEventListener("abort", finish);
    });
  }

  /** The folder as it is now, whatever is written or pruned while it is read. Close it soon. */
  snapshot(): Store {
    this.requireFolder();
    const copy = new Store(this.folder);
    copy.database.freeze();
    return copy;
  }

  close(): void {
    this.database.close();
    this.locks.releaseAll();
  }
}

function makeStateFolder(folder: string): void {
  try {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    keepPrivate(join(folder, DATABASE_FILE));
  } catch (cause) {
    throw new BadInputError(
      `Cannot keep state in ${folder} (${messageOf(cause)}). Choose another folder with --state.`,
      { cause },
    );
  }
}

/** The folder itself may be one that others can read. SQLite gives its other files the database's own mode. */
function keepPrivate(database: string): void {
  // Only if it is missing: closing any descriptor of a database drops this process's locks on it.
  if (!existsSync(database)) writeFileSync(database, "", { flag: "a", mode: 0o600 });
  for (const path of [database, `${database}-wal`, `${database}-shm`]) {
    const stats = statSync(path, { throwIfNoEntry: false });
    if (stats && stats.uid === process.geteuid?.() && stats.mode & 0o007) chmodSync(path, 0o600);
  }
}

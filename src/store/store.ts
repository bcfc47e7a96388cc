import { mkdirSync } from "node:fs";
import { join, resolve } from "node:path";
import { BadInputError } from "../rollout/bad-input.js";
import { type Clock, systemClock } from "../scope/clock.js";
import { messageOf } from "../scope/message.js";
import { Claims } from "./claims.js";
import { Controllers } from "./controllers.js";
import { Database } from "./database.js";
import { Endings } from "./endings.js";
import { Events } from "./events.js";
import { MIGRATIONS } from "./formats/index.js";
import { Locks } from "./locks.js";
import { Models } from "./models.js";
import { Rollouts } from "./rollouts.js";
import { Runs } from "./runs.js";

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
  readonly claims: Claims;
  readonly endings: Endings;
  readonly events: Events;
  readonly models: Models;
  readonly controllers: Controllers;

  /** Creates the folder if need be, private to the user: it holds tasks and model traffic. */
  constructor(folder: string, clock: Clock = systemClock) {
    const now = (): number => clock.now() / 1000;
    this.folder = resolve(folder);
    makeStateFolder(this.folder);
    this.database = new Database(join(this.folder, DATABASE_FILE), MIGRATIONS);
    this.locks = new Locks(join(this.folder, "locks"));
    this.runs = new Runs(this.database, this.locks, now);
    this.endings = new Endings(this.database, now);
    this.events = new Events(this.database, now);
    this.rollouts = new Rollouts(this.database, this.endings, now);
    this.claims = new Claims(this.database, this.endings, this.events, now);
    this.models = new Models(this.database);
    this.controllers = new Controllers(this.database, now);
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

  close(): void {
    this.database.close();
    this.locks.releaseAll();
  }
}

function makeStateFolder(folder: string): void {
  try {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
  } catch (cause) {
    throw new BadInputError(
      `Cannot keep state in ${folder} (${messageOf(cause)}). Choose another folder with --state.`,
      { cause },
    );
  }
}

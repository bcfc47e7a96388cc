import { hash } from "node:crypto";
import { existsSync, mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import Sqlite from "better-sqlite3";
import { isBusy } from "./database.js";

/** Long enough to outwait another process's `isHeld`. */
const HOLD_WAIT_MS = 100;

export interface Lock {
  release(): void;
}

/**
 * Named locks that the system releases when their process dies. Each is an open transaction on an empty
 * SQLite file, because Node has no file locks of its own and SQLite's work on every platform.
 */
export class Locks {
  /** Also keeps them from the garbage collector, which would release them. */
  readonly #held = new Set<Sqlite.Database>();

  constructor(private readonly folder: string) {}

  /** Undefined if it is held already, by this process or another. */
  hold(name: string): Lock | undefined {
    mkdirSync(this.folder, { recursive: true, mode: 0o700 });
    const file = new Sqlite(this.#pathOf(name), { timeout: HOLD_WAIT_MS });
    try {
      file.exec("PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE");
    } catch (error) {
      file.close();
      if (isBusy(error)) return undefined;
      throw error;
    }
    this.#held.add(file);
    return {
      release: () => {
        this.#held.delete(file);
        file.close();
      },
    };
  }

  isHeld(name: string): boolean {
    return this.#isHeldAt(this.#pathOf(name));
  }

  isAnyHeld(): boolean {
    const files = existsSync(this.folder) ? readdirSync(this.folder) : [];
    return files.some((file) => this.#isHeldAt(join(this.folder, file)));
  }

  #isHeldAt(path: string): boolean {
    if (!existsSync(path)) return false;
    const file = new Sqlite(path, { timeout: 0, readonly: true });
    try {
      file.pragma("schema_version");
      return false;
    } catch (error) {
      if (isBusy(error)) return true;
      throw error;
    } finally {
      file.close();
    }
  }

  releaseAll(): void {
    for (const file of this.#held) file.close();
    this.#held.clear();
  }

  #pathOf(name: string): string {
    return join(this.folder, hash("sha256", name).slice(0, 32));
  }
}

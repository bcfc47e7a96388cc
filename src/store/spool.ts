import Sqlite from "better-sqlite3";

/** Texts kept in order outside memory. SQLite deletes a database without a name, even if this process is killed. */
export class Spool {
  readonly #file = new Sqlite("");
  readonly #insert: Sqlite.Statement;
  readonly #read: Sqlite.Statement;
  count = 0;

  constructor() {
    this.#file.exec(
      "PRAGMA cache_size = -512; PRAGMA journal_mode = OFF; CREATE TABLE texts (text TEXT); BEGIN",
    );
    this.#insert = this.#file.prepare("INSERT INTO texts VALUES (?)");
    this.#read = this.#file.prepare("SELECT text FROM texts WHERE rowid = ?").pluck();
  }

  add(text: string): void {
    try {
      this.#insert.run(text);
      this.count++;
    } catch (cause) {
      throw new Error(`Cannot copy the tasks to the temporary folder: ${(cause as Error).message}.`, {
        cause,
      });
    }
  }

  at(index: number): string {
    return this.#read.get(index + 1) as string;
  }

  close(): void {
    this.#file.close();
  }
}

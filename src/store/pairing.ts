import Sqlite from "better-sqlite3";

export type Side = 0 | 1;

export interface PairedScore {
  key: string;
  side: Side;
  index: number;
  sample: number;
  score: number;
  id: string;
}

/** Brings together the scores that two runs gave each task. They are sorted in a temporary file, not in memory. */
export class Pairing {
  readonly #file = new Sqlite("");
  readonly #insert: Sqlite.Statement;

  constructor() {
    this.#file.exec(`PRAGMA cache_size = -8192; PRAGMA journal_mode = OFF; PRAGMA temp_store = FILE;
      CREATE TABLE scores (key TEXT, side INTEGER, task_index INTEGER, sample INTEGER, score REAL, id TEXT); BEGIN`);
    this.#insert = this.#file.prepare("INSERT INTO scores VALUES (?, ?, ?, ?, ?, ?)");
  }

  add({ key, side, index, sample, score, id }: PairedScore): void {
    this.#insert.run(key, side, index, sample, score, id);
  }

  /** Those of one key come together. */
  *sorted(): Generator<PairedScore> {
    const rows = this.#file
      .prepare<[], [string, Side, number, number, number, string]>(
        "SELECT * FROM scores ORDER BY key, task_index, sample, side",
      )
      .raw();
    for (const [key, side, index, sample, score, id] of rows.iterate())
      yield { key, side, index, sample, score, id };
  }

  close(): void {
    this.#file.close();
  }
}

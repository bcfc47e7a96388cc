import type { Database } from "./database.js";
import type { Lock, Locks } from "./locks.js";
import type { Seconds } from "./rows.js";

export interface Run {
  id: number;
  name: string;
  /** Tasks times samples. */
  total: number;
  /** JSON that describes the run. The store does not read it. */
  spec: string;
  created_at: number;
}

export class Runs {
  constructor(
    private readonly database: Database,
    private readonly locks: Locks,
    private readonly now: Seconds,
  ) {}

  /** The name must be new. */
  create({ name, total, spec }: Pick<Run, "name" | "total" | "spec">): Run {
    const created_at = this.now();
    const { lastInsertRowid } = this.database.run(
      "INSERT INTO runs (name, total, spec, created_at) VALUES (?, ?, ?, ?)",
      name,
      total,
      spec,
      created_at,
    );
    return { id: Number(lastInsertRowid), name, total, spec, created_at };
  }

  get(id: number): Run | undefined {
    return this.database.get("SELECT * FROM runs WHERE id = ?", id);
  }

  named(name: string): Run | undefined {
    return this.database.get("SELECT * FROM runs WHERE name = ?", name);
  }

  /** Newest first. */
  all(): Run[] {
    return this.database.all("SELECT * FROM runs ORDER BY id DESC");
  }

  /** Marks this process as the one that works on the run, or serves `GATEWAY_RUN`. Undefined if another does. */
  hold(id: number): Lock | undefined {
    return this.locks.hold(`run ${id}`);
  }

  isLive(id: number): boolean {
    return this.locks.isHeld(`run ${id}`);
  }
}

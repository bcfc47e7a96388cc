import type { Description } from "../recipe/description.js";
import type { Rules } from "../recipe/rules.js";
import type { Stop } from "../schemas/run.js";
import type { Measure } from "../scoring/verdict.js";
import type { Database } from "./database.js";
import type { Lock, Locks } from "./locks.js";
import { RecentValues } from "./recent-values.js";
import { GATEWAY_RUN, type Seconds } from "./rows.js";

export interface RunSpec {
  /** The digest is null until it is known, as when no controller has loaded the recipe yet. */
  recipe: Description & { name: string | null; digest: string | null };
  /** Without any key. */
  rules: Rules;
  source: { file: string; digest: string } | null;
  /** The run whose saved outputs stand in for the agent. */
  regrades: number | null;
}

export interface Run extends RunSpec {
  id: number;
  name: string;
  samples: number;
  measure: Measure;
  /** Tasks times samples, and how many of those have been queued. */
  total: number;
  queued: number;
  /** By a gateway, to its controllers. Any other run is worked on by the process that holds it. */
  is_served: boolean;
  created_at: number;
  resumed_at: number | null;
  stop: Stop | null;
  fault_streak: number;
  sealed_keys: string | null;
  /** How the fetching of its next images is going. */
  fetching: string | null;
}

type Row = Omit<Run, keyof RunSpec | "stop" | "is_served"> & {
  spec: string;
  stop: string | null;
  is_served: number;
};

const UNFINISHED =
  "tallies INDEXED BY tallies_unfinished WHERE state IN ('queuing', 'running') AND count > 0";
const SPECS_CACHED_MAX = 1024;

export class Runs {
  /** Each claim and each report reads its run, whose spec seldom changes. */
  readonly #specs = new RecentValues<number, { text: string; spec: RunSpec }>(SPECS_CACHED_MAX);

  constructor(
    private readonly database: Database,
    private readonly locks: Locks,
    private readonly now: Seconds,
  ) {}

  /** The name must be new. */
  create(name: string, spec: RunSpec, total: number, isServed: boolean): Run {
    const row = this.database.get<Row>(
      "INSERT INTO runs (name, spec, samples, total, is_served, created_at, job) VALUES (?, ?, ?, ?, ?, ?, ?) RETURNING *",
      ...[name, JSON.stringify(spec), spec.rules.samples ?? 1, total, Number(isServed), this.now()],
      spec.rules.job ?? null,
    );
    return this.#from(row as Row);
  }

  get(id: number): Run | undefined {
    const row = this.database.get<Row>("SELECT * FROM runs WHERE id = ?", id);
    return row && this.#from(row);
  }

  named(name: string): Run | undefined {
    const row = this.database.get<Row>("SELECT * FROM runs WHERE name = ?", name);
    return row && this.#from(row);
  }

  wasPruned(name: string): boolean {
    return this.database.get("SELECT 1 FROM pruned_names WHERE name = ?", name) !== undefined;
  }

  /** Newest first, and the queue last. */
  all(): Run[] {
    return this.database.all<Row>("SELECT * FROM runs ORDER BY id DESC").map((row) => this.#from(row));
  }

  newest(): Run | undefined {
    const row = this.database.get<Row>("SELECT * FROM runs ORDER BY id DESC LIMIT 1");
    return row && this.#from(row);
  }

  /** The newest so many that are of no training job, each job's latest, those that are going on, and the `chosen` one. */
  listed(chosen: number, newest: number): Run[] {
    const sql = `SELECT * FROM runs WHERE id IN (
      SELECT id FROM (SELECT id FROM runs WHERE job IS NULL ORDER BY id DESC LIMIT +?) UNION SELECT ? UNION SELECT ${GATEWAY_RUN}
      UNION SELECT (SELECT max(id) FROM runs WHERE job = jobs.name) FROM jobs
      UNION SELECT run FROM ${UNFINISHED} AND (state = 'running' OR (SELECT stop IS NULL FROM runs WHERE id = run))
    ) ORDER BY id DESC`;
    return this.database.all<Row>(sql, newest, chosen).map((row) => this.#from(row));
  }

  hasMoreThan(count: number): boolean {
    const sql = `SELECT 1 FROM runs WHERE job IS NULL AND id != ${GATEWAY_RUN} LIMIT 1 OFFSET +?`;
    return this.database.get(sql, count) !== undefined;
  }

  /** The gateway's runs that have rollouts waiting and were not stopped, oldest first. */
  waiting(): Run[] {
    const sql = `SELECT * FROM runs WHERE id IN (SELECT run FROM ${UNFINISHED} AND state = 'queuing')
      AND is_served AND stop IS NULL ORDER BY id`;
    return this.database.all<Row>(sql).map((row) => this.#from(row));
  }

  setSpec(id: number, { recipe, rules, source, regrades }: RunSpec): void {
    this.database.run(
      "UPDATE runs SET spec = ? WHERE id = ?",
      JSON.stringify({ recipe, rules, source, regrades }),
      id,
    );
  }

  setSealedKeys(id: number, sealed: string): void {
    this.database.run("UPDATE runs SET sealed_keys = ? WHERE id = ?", sealed, id);
  }

  setFetching(id: number, note: string | null): void {
    this.database.run("UPDATE runs SET fetching = ? WHERE id = ?", note, id);
  }

  setQueued(id: number, queued: number): void {
    this.database.run("UPDATE runs SET queued = ? WHERE id = ?", queued, id);
  }

  /** It never falls. */
  setTotal(id: number, total: number): void {
    this.database.run("UPDATE runs SET total = max(total, ?) WHERE id = ?", total, id);
  }

  setFaultStreak(id: number, streak: number): void {
    this.database.run("UPDATE runs SET fault_streak = ? WHERE id = ?", streak, id);
  }

  /** The first reason stands. */
  stop(id: number, stop: Stop): void {
    this.database.run("UPDATE runs SET stop = ifnull(stop, ?) WHERE id = ?", JSON.stringify(stop), id);
  }

  reopen(id: number): void {
    this.database.run(
      "UPDATE runs SET stop = NULL, fetching = NULL, fault_streak = 0, resumed_at = ? WHERE id = ?",
      this.now(),
      id,
    );
  }

  /** Marks this process as the one that works on the run, or serves `GATEWAY_RUN`. Undefined if another does. */
  hold(id: number): Lock | undefined {
    return this.locks.hold(`run ${id}`);
  }

  isLive({ id, is_served }: Pick<Run, "id" | "is_served">): boolean {
    return this.locks.isHeld(`run ${is_served ? GATEWAY_RUN : id}`);
  }

  #from({ spec: text, stop, is_served, ...columns }: Row): Run {
    let cached = this.#specs.get(columns.id);
    if (cached?.text !== text) {
      cached = { text, spec: JSON.parse(text) };
      this.#specs.set(columns.id, cached);
    }
    return Object.assign(columns, cached.spec, {
      stop: stop && JSON.parse(stop),
      is_served: is_served === 1,
    });
  }
}

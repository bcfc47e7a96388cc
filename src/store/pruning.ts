import { statSync } from "node:fs";
import { setImmediate } from "node:timers/promises";
import type { Pruned, PruneRequest } from "../schemas/inspection.js";
import { LOG_NAMES } from "../schemas/logs.js";
import { STATES } from "../schemas/states.js";
import { logPath, removeLogs } from "./logs.js";
import { GATEWAY_RUN } from "./rows.js";
import type { Run } from "./runs.js";
import type { Store } from "./store.js";

/** Few enough that a run or a gateway on the same folder is not kept waiting. */
const ROWS_AT_ONCE = 500;
/** A controller still has something to do about these. */
const UNSETTLED = "id IN (SELECT id FROM ledger)";

/** The tallies go last, because they are how a half-removed run is found again. */
const RUN_TABLES = [
  "timeline",
  "model_tallies",
  "failures",
  "task_scores",
  "score_groups",
  "remarks",
  "job_steps",
  "tallies",
];

/** Removes what has finished. Launch history stays, so a pruned id can never be launched again. */
export class Pruning {
  readonly #pruned: Pruned = { runs: [], rollouts: 0, log_bytes: 0, kept: [] };
  readonly #before: number;

  constructor(
    private readonly store: Store,
    private readonly request: PruneRequest,
    private readonly reasonToKeep: (run: Run) => string | undefined,
  ) {
    this.#before = Date.now() / 1000 - request.older_than_seconds;
  }

  /** Of one run, or of all. */
  async prune(only: number | undefined): Promise<Pruned> {
    const ids = only === undefined ? this.store.sums.runs() : [only];
    for (const id of ids.filter((run) => run !== GATEWAY_RUN)) await this.#pruneRun(id);
    if ((only ?? GATEWAY_RUN) === GATEWAY_RUN) {
      await this.#removeRollouts(GATEWAY_RUN, this.#before);
      await this.#removeStrayLogs();
      // Lines that only one rollout printed would otherwise pile up for ever.
      await this.#change("DELETE FROM remarks WHERE run = ? AND kind = 'line' AND count <= 1", GATEWAY_RUN);
    }
    return this.#pruned;
  }

  /** A run goes whole or not at all: resuming half of one would run finished tasks again. */
  async #pruneRun(id: number): Promise<void> {
    const { store } = this;
    // Without its row, it is what an interrupted prune left.
    const run = store.runs.get(id);
    if (run && (store.sums.span(id)?.last ?? run.created_at) > this.#before) return;
    const isDue = await store.write(() => {
      const reason = run && this.reasonToKeep(run);
      if (run && reason) this.#pruned.kept.push({ run: run.name, reason });
      if (run && !reason && !this.request.dry_run) {
        store.database.run("DELETE FROM runs WHERE id = ?", id);
        store.database.run("INSERT OR IGNORE INTO pruned_names VALUES (?)", run.name);
      }
      return !reason;
    });
    if (!isDue) return;
    if (run) this.#pruned.runs.push(run.name);
    await this.#removeRollouts(id, Infinity);
    for (const table of RUN_TABLES) {
      await this.#change(`DELETE FROM ${table} WHERE run = ?`, id);
    }
  }

  async #removeRollouts(run: number, before: number): Promise<void> {
    const uncleanMax = before === Infinity || this.request.unconfirmed ? 1 : 0;
    for (const state of run === GATEWAY_RUN ? ["succeeded", "failed"] : STATES) {
      for (let after = 0; ; await setImmediate()) {
        const rows = this.store.database.all<{ seq: number; id: string; isDue: number }>(
          `SELECT seq, id, ifnull(finished_at, 0) <= ? AND is_unclean <= ? AND NOT (run = ${GATEWAY_RUN} AND ${UNSETTLED}) AS isDue
           FROM rollouts WHERE run = ? AND state = ? AND seq > ? ORDER BY seq LIMIT ${ROWS_AT_ONCE}`,
          ...[before, uncleanMax, run, state, after],
        );
        if (rows.length === 0) break;
        after = rows.at(-1)?.seq ?? after;
        const due = rows.filter(({ isDue }) => isDue);
        this.#pruned.rollouts += due.length;
        await this.#removeLogs(due.map(({ id }) => id));
        const seqs = JSON.stringify(due.map(({ seq }) => seq));
        await this.#change("DELETE FROM rollouts WHERE seq IN (SELECT value FROM json_each(?))", seqs);
      }
    }
    const sql = "DELETE FROM failures WHERE run = ? AND finished_at <= ? AND is_unclean <= ?";
    await this.#change(sql, run, before, uncleanMax);
  }

  /** Of rollouts that a trainer deleted, or that are stored on another host. */
  async #removeStrayLogs(): Promise<void> {
    for (let after = ""; ; await setImmediate()) {
      const rows = this.store.database.all<{ id: string; isDue: number }>(
        `SELECT id, kept_at <= ? AND NOT EXISTS (SELECT 1 FROM rollouts WHERE id = logs.id) AND NOT ${UNSETTLED} AS isDue
         FROM logs WHERE id > ? ORDER BY id LIMIT ${ROWS_AT_ONCE}`,
        ...[this.#before, after],
      );
      if (rows.length === 0) return;
      after = rows.at(-1)?.id ?? after;
      await this.#removeLogs(rows.filter(({ isDue }) => isDue).map(({ id }) => id));
    }
  }

  async #removeLogs(ids: string[]): Promise<void> {
    const { database, folder } = this.store;
    for (const path of ids.flatMap((id) => LOG_NAMES.map((name) => logPath(folder, id, name)))) {
      this.#pruned.log_bytes += statSync(path, { throwIfNoEntry: false })?.size ?? 0;
    }
    if (this.request.dry_run) return;
    for (const id of ids) removeLogs(folder, id);
    const these = "FROM logs WHERE id IN (SELECT value FROM json_each(?))";
    await this.store.write(() => {
      database.run(
        `UPDATE logs_total SET bytes = bytes - (SELECT ifnull(sum(bytes), 0) ${these})`,
        JSON.stringify(ids),
      );
      database.run(`DELETE ${these}`, JSON.stringify(ids));
    });
  }

  async #change(sql: string, ...values: unknown[]): Promise<void> {
    if (!this.request.dry_run) await this.store.write(() => this.store.database.run(sql, ...values));
  }
}

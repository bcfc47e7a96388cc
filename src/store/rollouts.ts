import { stringify } from "../json/raw-json.js";
import type { CancelResult } from "../schemas/claim.js";
import {
  CONFIG_DEFAULT,
  configJson,
  METADATA_DEFAULT,
  type NewRollout,
  queuedRollout,
  type Rollout,
  type StatusPatch,
} from "../schemas/rollout.js";
import { canTransition, isTerminal, type State } from "../schemas/states.js";
import { NO_CALLS } from "../scoring/calls.js";
import { declared, unobserved } from "../scoring/evidence.js";
import { type Report, reportOf } from "../scoring/report.js";
import type { Activities } from "./activities.js";
import type { Database } from "./database.js";
import type { Endings } from "./endings.js";
import {
  GATEWAY_RUN,
  HEAD_COLUMNS,
  headOf,
  type RolloutHead,
  type RolloutRow,
  rolloutFrom,
  SELECT_ROLLOUT,
  type Seconds,
} from "./rows.js";

export class TransitionError extends Error {
  override readonly name = "TransitionError";
}

export class Rollouts {
  constructor(
    private readonly database: Database,
    private readonly endings: Endings,
    private readonly activities: Activities,
    private readonly now: Seconds,
  ) {}

  /** Queues rollouts for the gateway's controllers. For an id that exists, it returns that one. */
  create(items: readonly NewRollout[]): Rollout[] {
    const now = this.now();
    const created = new Map<string, Rollout>();
    const rollouts = items.map((item) => {
      const existing = item.rollout_id && (created.get(item.rollout_id) ?? this.get(item.rollout_id));
      if (existing) return existing;
      const rollout = queuedRollout(item, now);
      created.set(rollout.rollout_id, rollout);
      return rollout;
    });
    // In one statement, because each one that sets off a trigger first copies the pages that it changes.
    const { lastInsertRowid } = this.database.run(
      `INSERT INTO rollouts (id, run, is_train, created_at, updated_at)
       SELECT key, @run, value, @now, @now FROM json_each(@isTrainById)`,
      {
        run: GATEWAY_RUN,
        now,
        isTrainById: stringify(new Map(Array.from(created, ([id, { is_train }]) => [id, is_train]))),
      },
    );
    let seq = Number(lastInsertRowid) - created.size;
    for (const rollout of created.values()) this.#insertPayload(++seq, rollout);
    return rollouts;
  }

  get(id: string): Rollout | undefined {
    const row = this.database.get<RolloutRow>(`${SELECT_ROLLOUT} WHERE id = ?`, id);
    return row && rolloutFrom(row);
  }

  /** Its state and run, without reading its input. */
  head(id: string): RolloutHead | undefined {
    return headOf(this.database, id);
  }

  /** Of the oldest of one run's rollouts in these states. */
  ids(states: readonly State[], limit: number, run = GATEWAY_RUN): string[] {
    const oldest = [...new Set(states)].flatMap((state) =>
      this.database.all<{ seq: number; id: string }>(
        // With a bare parameter in these places, SQLite plans the query afresh at every call.
        "SELECT seq, id FROM rollouts WHERE run = ? AND state = +? ORDER BY seq LIMIT +?",
        run,
        state,
        limit,
      ),
    );
    return oldest
      .sort((a, b) => a.seq - b.seq)
      .slice(0, limit)
      .map(({ id }) => id);
  }

  /** Agent Lightning's way to claim and finish. Throws `TransitionError`; undefined if there is no such id. */
  patch(id: string, patch: StatusPatch): Rollout | undefined {
    const rollout = this.get(id);
    const head = this.head(id);
    if (!rollout || !head || Object.keys(patch).length === 0) return rollout;
    if (patch.state && !canTransition(head.state, patch.state)) {
      throw new TransitionError(`Rollout ${id}: cannot transition ${head.state} -> ${patch.state}`);
    }
    const { k8s_job_name, last_attempt_id, error_message } = { ...rollout.status, ...patch };
    this.database.run(
      "UPDATE rollouts SET k8s_job_name = ?, last_attempt_id = ?, error_message = ? WHERE seq = ?",
      k8s_job_name,
      last_attempt_id,
      error_message,
      head.seq,
    );
    if (patch.state === "succeeded" || patch.state === "failed") {
      this.endings.end(head, this.#reportOfPatch(head, patch.state, error_message));
    } else {
      this.database.run(
        `UPDATE rollouts SET state = @state, version = version + 1, updated_at = @now,
           started_at = iif(@state = 'running', ifnull(started_at, @now), started_at)
         WHERE seq = @seq`,
        { seq: head.seq, state: patch.state ?? head.state, now: this.now() },
      );
    }
    return this.get(id);
  }

  /** A claimed rollout stays running until its controller has stopped it and says how that went. */
  cancel(id: string): CancelResult {
    const head = this.head(id);
    if (!head) return "gone";
    if (isTerminal(head.state)) return "finished";
    if (head.claim_token === null) {
      this.#endUnobserved(head, "cancelled");
      return "cancelled";
    }
    this.database.run("UPDATE rollouts SET is_cancelling = 1 WHERE seq = ?", head.seq);
    return "requested";
  }

  /** Fails all of a run's unfinished rollouts at once, and returns their number. */
  abandonAll(error: string, run = GATEWAY_RUN): number {
    const unfinished = this.database.all<RolloutHead>(
      `SELECT ${HEAD_COLUMNS} FROM rollouts WHERE run = ? AND state IN ('queuing', 'running')`,
      run,
    );
    for (const head of unfinished) this.#endUnobserved(head, error);
    return unfinished.length;
  }

  /** Takes its events and its report with it. */
  delete(id: string): void {
    this.database.run("DELETE FROM rollouts WHERE id = ?", id);
  }

  /** How many are in each state. Finished ones stay counted after they are deleted. */
  counts(run = GATEWAY_RUN): Record<State, number> {
    const counts = { queuing: 0, running: 0, succeeded: 0, failed: 0 };
    const rows = this.database.all<{ state: State; count: number }>(
      "SELECT state, sum(count) AS count FROM tallies WHERE run = ? GROUP BY state",
      run,
    );
    for (const { state, count } of rows) counts[state] = count;
    return counts;
  }

  #insertPayload(seq: number, { config, metadata, input }: Rollout): void {
    this.database.run(
      "INSERT INTO payloads VALUES (?, ?, ?, ?)",
      seq,
      config === CONFIG_DEFAULT ? null : configJson(config).text,
      metadata === METADATA_DEFAULT ? null : metadata.text,
      input.text,
    );
  }

  #endUnobserved(head: RolloutHead, error: string): void {
    const wasNeverStarted = head.state === "queuing";
    this.endings.end(head, reportOf(unobserved("cancelled", error, "cancelled", wasNeverStarted), NO_CALLS));
  }

  /** Only the controller that claimed it by a patch can know that its agent failed. Anyone else is cancelling it. */
  #reportOfPatch(head: RolloutHead, state: Report["state"], error: string | null): Report {
    const isCancellation = state === "failed" && (head.state === "queuing" || head.claim_token !== null);
    if (isCancellation) return { ...reportOf(unobserved("cancelled", ""), NO_CALLS), error };
    return reportOf(declared(state, error), this.activities.evidence(head.id));
  }
}

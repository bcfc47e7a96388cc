import type { State } from "../schemas/states.js";
import type { Fault } from "../scoring/evidence.js";
import type { Reason } from "../scoring/reasons.js";
import type { Database } from "./database.js";
import { GATEWAY_RUN } from "./rows.js";

/** Inputs and reports can be large, so few are held at once. */
const ROWS_AT_ONCE = 200;
const LENGTH_AT_ONCE = 4 * 1024 * 1024;

/** A last try, with what its score needs. The queue's rollouts are numbered as they were created. */
export interface StoredScore {
  seq: number;
  id: string;
  task_index: number;
  sample: number;
  state: State;
  fault: Fault | null;
  reason: Reason | null;
  reward: number | null;
  score: number | null;
  is_train: number;
  input: string;
}

export interface StoredResult extends StoredScore {
  tries: number;
  position: number;
  report: string | null;
}

const SCORE = `seq, id, ifnull(task_index, seq - 1) AS task_index, ifnull(sample, 0) AS sample, state,
  nullif(fault, '') AS fault, nullif(reason, '') AS reason, reward, score, is_train, input`;
const RESULT = `${SCORE}, ifnull(try, 1) AS tries, finish_position AS position,
  (SELECT report FROM reports WHERE reports.rollout = seq) AS report`;

const BY_TASK = {
  access: "INDEXED BY rollouts_by_task",
  after: "task_index IS NOT NULL AND (task_index, sample) > (@task_index, @sample)",
  order: "rollouts.task_index, rollouts.sample",
};
const BY_CREATION = { access: "NOT INDEXED", after: "seq > @seq", order: "seq" };
const BY_ENDING = {
  access: "INDEXED BY rollouts_by_finish",
  after: "finish_position > @position",
  order: "finish_position",
};

/** Reads a run's last tries, a few at a time. */
export class Results {
  constructor(private readonly database: Database) {}

  of(id: string): StoredResult | undefined {
    return this.database.get(
      `SELECT ${RESULT} FROM rollouts JOIN payloads ON payloads.rollout = seq WHERE id = ?`,
      id,
    );
  }

  inTaskOrder(run: number, firstTask = 0): Generator<StoredResult> {
    return this.#walk(RESULT, run === GATEWAY_RUN ? BY_CREATION : BY_TASK, run, { firstTask });
  }

  /** Quicker, for what needs no report. */
  scoresInTaskOrder(run: number, firstTask = 0): Generator<StoredScore> {
    return this.#walk(SCORE, run === GATEWAY_RUN ? BY_CREATION : BY_TASK, run, { firstTask });
  }

  inOrderOfEnding(run: number, position: number): Generator<StoredResult> {
    return this.#walk(RESULT, BY_ENDING, run, { position });
  }

  *#walk<Row extends StoredScore & Partial<StoredResult>>(
    columns: string,
    { access, after, order }: typeof BY_TASK,
    run: number,
    { firstTask = 0, position: firstPosition = 0 },
  ): Generator<Row> {
    const sql = `SELECT ${columns} FROM rollouts ${access} JOIN payloads ON payloads.rollout = seq
      WHERE run = @run AND ${after} AND NOT is_retried ORDER BY ${order} LIMIT ${ROWS_AT_ONCE}`;
    let from = { seq: firstTask, task_index: firstTask, sample: -1, position: firstPosition };
    // From one upward, since a reader that waits for news, or makes trajectories, may want few.
    for (let count = 1; ; count = Math.min(2 * count, ROWS_AT_ONCE)) {
      let length = 0;
      let left = count;
      const isEnough = (row: Row): boolean => {
        length += row.input.length + (row.report?.length ?? 0);
        return length >= LENGTH_AT_ONCE || --left === 0;
      };
      const rows = this.database.until(isEnough, sql, { run, ...from });
      const last = rows.at(-1);
      if (!last) return;
      yield* rows;
      from = {
        seq: last.seq,
        task_index: last.task_index,
        sample: last.sample,
        position: last.position ?? 0,
      };
    }
  }
}

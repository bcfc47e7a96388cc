import type { RawJson } from "../json/raw-json.js";
import { newId } from "../schemas/rollout.js";
import type { Fault } from "../scoring/evidence.js";
import type { Database } from "./database.js";
import type { Endings } from "./endings.js";
import { HEAD_COLUMNS, type RolloutHead, type Seconds } from "./rows.js";
import type { Run } from "./runs.js";

/** Since the run was last resumed. */
export interface TriesSoFar {
  retries_used: number;
  /** Tries that Reins itself cut short, which use up no retry. */
  losses: number;
}

/** The rollouts of a run: a first try for each task and sample, and the later ones that replace it. */
export class Tries {
  constructor(
    private readonly database: Database,
    private readonly endings: Endings,
    private readonly now: Seconds,
  ) {}

  /** Queues the next of the run's first tries, one for each of these inputs. */
  addFirst(
    { id: run, samples, queued, rules }: Run,
    inputs: readonly RawJson[],
    { step = null, model_url = null }: Partial<Pick<RolloutHead, "step" | "model_url">> = {},
  ): void {
    // In one statement, because each one that sets off a trigger first copies the pages that it changes.
    const { lastInsertRowid } = this.database.run(
      `INSERT INTO rollouts (id, run, task_index, sample, try, is_train, created_at, updated_at, step, model_url)
       SELECT value, @run, (@queued + key) / @samples, (@queued + key) % @samples, 1, @is_train, @now, @now,
         @step, @model_url
       FROM json_each(@ids)`,
      {
        run,
        step,
        model_url,
        queued: BigInt(queued),
        samples: BigInt(samples),
        is_train: Number(rules.train === true),
        now: this.now(),
        ids: JSON.stringify(inputs.map(newId)),
      },
    );
    let seq = Number(lastInsertRowid) - inputs.length;
    for (const { text } of inputs)
      this.database.run("INSERT INTO payloads (rollout, input) VALUES (?, ?)", ++seq, text);
  }

  soFar({ seq }: RolloutHead): TriesSoFar {
    const sql = "SELECT retries_used, losses FROM rollouts WHERE seq = ?";
    return this.database.get<TriesSoFar>(sql, seq) ?? { retries_used: 0, losses: 0 };
  }

  /** Queues a try in place of one that has ended. */
  addNext(head: RolloutHead, soFar: TriesSoFar): void {
    this.endings.replace(head);
    const { lastInsertRowid } = this.database.run(
      `INSERT INTO rollouts (id, run, task_index, sample, try, is_train, created_at, updated_at, retries_used, losses,
         step, model_url)
       SELECT @id, run, task_index, sample, try + 1, is_train, @now, @now, @retries_used, @losses, step, model_url
       FROM rollouts WHERE seq = @seq`,
      { id: newId(), seq: head.seq, now: this.now(), ...soFar },
    );
    const sql = "INSERT INTO payloads (rollout, input) SELECT ?, input FROM payloads WHERE rollout = ?";
    this.database.run(sql, lastInsertRowid, head.seq);
  }

  /** Last tries that had failed by that position in the order of endings, oldest first. */
  failed(
    run: number,
    afterSeq: number,
    position: number,
    limit: number,
  ): (RolloutHead & { fault: Fault | "" })[] {
    return this.database.all(
      `SELECT ${HEAD_COLUMNS}, fault FROM rollouts INDEXED BY rollouts_by_state
       WHERE run = ? AND state = 'failed' AND seq > ? AND finish_position <= ? AND NOT is_retried
       ORDER BY seq LIMIT +?`,
      ...[run, afterSeq, position, limit],
    );
  }

  /** The ids of a task's last tries, in the order of its samples. */
  ofTask(run: number, index: number): string[] {
    const sql = "SELECT id FROM rollouts WHERE run = ? AND task_index = ? AND NOT is_retried ORDER BY sample";
    return this.database.all<{ id: string }>(sql, run, index).map(({ id }) => id);
  }

  /** The ids of every try of a rollout's task and sample, in order. */
  allOf(id: string): string[] {
    const sql = `SELECT other.id FROM rollouts AS own JOIN rollouts AS other USING (run, task_index, sample)
      WHERE own.id = ? ORDER BY other.try`;
    return this.database.all<{ id: string }>(sql, id).map((row) => row.id);
  }

  inputOfTask(run: number, index: number): string | undefined {
    const sql =
      "SELECT input FROM rollouts JOIN payloads ON rollout = seq WHERE run = ? AND task_index = ? LIMIT 1";
    return this.database.get<{ input: string }>(sql, run, index)?.input;
  }
}

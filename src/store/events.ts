import { RawJson } from "../json/raw-json.js";
import { type Activity, MODEL_REQUEST, REWARD, type RolloutEvent, rewardOf } from "../rollout/event.js";
import { ATTEMPT_ID_DEFAULT } from "../rollout/rollout.js";
import type { Database } from "./database.js";
import { GATEWAY_RUN, headOf, type RolloutHead, type Seconds } from "./rows.js";

/** What is counted of one model call. */
export interface CallFigures {
  httpStatus: number;
  latencyMs: number;
  promptTokens: number;
  completionTokens: number;
  lacksTokenIds: boolean;
}

export interface ModelTally {
  calls: number;
  failed_calls: number;
  prompt_tokens: number;
  completion_tokens: number;
  latency_ms_sum: number;
}

const NO_CALLS = { calls: 0, prompt_tokens: 0, completion_tokens: 0 };

export class Events {
  constructor(
    private readonly database: Database,
    private readonly now: Seconds,
  ) {}

  /** Undefined if there is no such rollout. One that has ended still takes events. */
  append(id: string, attemptId: string, type: string, data: RawJson): RolloutEvent | undefined {
    const head = headOf(this.database, id);
    if (!head) return undefined;
    if (type === REWARD && attemptId === currentAttempt(head)) this.#keepReward(head, rewardOf(data));
    const timestamp = this.#insert(head, attemptId, type, data.text);
    return { event_type: type, rollout_id: id, attempt_id: attemptId, timestamp, data };
  }

  /** `data` is JSON in UTF-8. */
  appendCall(id: string, attemptId: string, data: Buffer, figures: CallFigures): void {
    const head = headOf(this.database, id);
    if (!head) return;
    this.#insert(head, attemptId, MODEL_REQUEST, data);
    const { httpStatus, latencyMs, promptTokens, completionTokens, lacksTokenIds } = figures;
    const sums = `calls = calls + 1, prompt_tokens = prompt_tokens + excluded.prompt_tokens,
      completion_tokens = completion_tokens + excluded.completion_tokens`;
    this.database.run(
      `INSERT INTO activity VALUES (?, NULL, 1, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET ${sums},
         last_status = excluded.last_status,
         calls_without_token_ids = calls_without_token_ids + excluded.calls_without_token_ids`,
      head.seq,
      promptTokens,
      completionTokens,
      httpStatus,
      Number(lacksTokenIds),
    );
    this.database.run(
      `INSERT INTO model_tallies VALUES (?, 1, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET ${sums},
         failed_calls = failed_calls + excluded.failed_calls,
         latency_ms_sum = latency_ms_sum + excluded.latency_ms_sum`,
      head.run,
      Number(httpStatus >= 400),
      promptTokens,
      completionTokens,
      latencyMs,
    );
  }

  /** The events of the rollout's last attempt, read one at a time so that a long trajectory is never held whole. */
  *of(id: string, type?: string, skip = 0): Generator<RolloutEvent> {
    const head = headOf(this.database, id);
    if (!head) return;
    const attempt_id = currentAttempt(head);
    for (let after = 0; ; ) {
      const row = this.database.get<{ seq: number; event_type: string; timestamp: number; data: string }>(
        `SELECT seq, event_type, timestamp, data FROM events
         WHERE rollout = ? AND attempt_id = ? AND seq > ? AND event_type = ifnull(?, event_type)
         ORDER BY seq LIMIT 1 OFFSET +?`,
        head.seq,
        attempt_id,
        after,
        type ?? null,
        after === 0 ? skip : 0,
      );
      if (!row) return;
      after = row.seq;
      const { event_type, timestamp } = row;
      yield { event_type, rollout_id: id, attempt_id, timestamp, data: new RawJson(row.data) };
    }
  }

  /** The attempts that have events, in the order of their first. */
  attempts(id: string): string[] {
    return this.database
      .all<{ attempt_id: string }>(
        `SELECT attempt_id FROM events WHERE rollout = (SELECT seq FROM rollouts WHERE id = ?)
         GROUP BY attempt_id ORDER BY min(seq)`,
        id,
      )
      .map(({ attempt_id }) => attempt_id);
  }

  activity(id: string): Activity {
    const activity = this.database.get<Activity>(
      `SELECT reward, calls, prompt_tokens, completion_tokens, last_status, calls_without_token_ids
       FROM activity WHERE rollout = (SELECT seq FROM rollouts WHERE id = ?)`,
      id,
    );
    return activity ?? { reward: null, ...NO_CALLS, last_status: null, calls_without_token_ids: 0 };
  }

  modelTally(run = GATEWAY_RUN): ModelTally {
    const tally = this.database.get<ModelTally>(
      `SELECT calls, failed_calls, prompt_tokens, completion_tokens, latency_ms_sum
       FROM model_tallies WHERE run = ?`,
      run,
    );
    return tally ?? { ...NO_CALLS, failed_calls: 0, latency_ms_sum: 0 };
  }

  #insert({ seq }: RolloutHead, attemptId: string, type: string, data: string | Buffer): number {
    const timestamp = this.now();
    this.database.run(
      "INSERT INTO events (rollout, attempt_id, event_type, timestamp, data) VALUES (?, ?, ?, ?, CAST(? AS TEXT))",
      seq,
      attemptId,
      type,
      timestamp,
      data,
    );
    return timestamp;
  }

  #keepReward({ seq, run }: RolloutHead, reward: number | null): void {
    this.database.run(
      "INSERT INTO activity (rollout, reward) VALUES (?, ?) ON CONFLICT DO UPDATE SET reward = excluded.reward",
      seq,
      reward,
    );
    // A run scores by its own rules, and a failure of the infrastructure is never given a reward.
    if (run !== GATEWAY_RUN) return;
    this.database.run(
      "UPDATE rollouts SET reward = ? WHERE seq = ? AND fault != 'infrastructure'",
      reward,
      seq,
    );
  }
}

const currentAttempt = (head: RolloutHead): string => head.last_attempt_id || ATTEMPT_ID_DEFAULT;

import { RawJson } from "../json/raw-json.js";
import { byteLengthOf } from "../json/utf8.js";
import {
  JUDGE_REQUEST,
  MODEL_REQUEST,
  type Origin,
  REWARD,
  type RolloutEvent,
  rewardOf,
  type StoredEvent,
} from "../schemas/event.js";
import { ATTEMPT_ID_DEFAULT } from "../schemas/rollout.js";
import { type Activity, addCall, type CallFacts, conversationOf } from "../scoring/activity.js";
import type { Activities } from "./activities.js";
import { type CallRecord, CallRecords, type StoredData } from "./call-records.js";
import type { Database } from "./database.js";
import type { Endings } from "./endings.js";
import type { ModelTallies } from "./model-tallies.js";
import { RecordReader } from "./record-reader.js";
import { GATEWAY_RUN, headOf, type RolloutHead, type Seconds } from "./rows.js";
import type { SpanFinder } from "./spans.js";

const LATEST_CALLS_MAX = 16;

export interface RecordedCall extends CallRecord {
  attemptId: string;
  facts: CallFacts;
  latencyMs: number;
  isResent: boolean;
}

type EventRow = StoredData & { seq: number; event_type: string; timestamp: number; origin: string | null };

/** Each rollout's events, in order. A model call is one. */
export class Events {
  readonly #records: CallRecords;

  constructor(
    private readonly database: Database,
    private readonly endings: Endings,
    private readonly activities: Activities,
    private readonly modelTallies: ModelTallies,
    private readonly now: Seconds,
  ) {
    this.#records = new CallRecords(database);
  }

  /** Undefined if there is no such rollout. One that has ended still takes events. */
  append(
    id: string,
    attemptId: string,
    type: string,
    data: RawJson,
    by: "operator" | "agent" = "operator",
  ): RolloutEvent | undefined {
    const head = headOf(this.database, id);
    if (!head) return undefined;
    if (type === REWARD && attemptId === currentAttempt(head)) {
      this.activities.setReward(head, rewardOf(data));
      // A run's verdict is final.
      if (head.run === GATEWAY_RUN) this.endings.rewardLate(head, rewardOf(data));
    }
    const event = { event_type: type, rollout_id: id, attempt_id: attemptId, timestamp: this.now(), data };
    this.#insert(head, event, { by }, { data: data.text, base: null, delta: null });
    return event;
  }

  /** `amend` brings in what the proxy has learnt since its last write. */
  appendCall(id: string, call: RecordedCall, amend?: (activity: Activity) => void): void {
    const { data, facts } = call;
    const bytes = byteLengthOf(data);
    const [policyVersion, last] = facts.versions ?? [0, 0];
    const origin: Origin = {
      by: "proxy",
      ending: facts.last.ending,
      policyVersion,
      api: facts.api,
      ...facts.labels,
    };
    if (last !== policyVersion) origin.endPolicyVersion = last;
    if (call.isResent) origin.isResent = true;
    const event = {
      event_type: facts.isJudge ? JUDGE_REQUEST : MODEL_REQUEST,
      attempt_id: call.attemptId,
      timestamp: this.now(),
    };
    this.activities.amend(id, (activity, head) => {
      amend?.(activity);
      const seq = this.#records.write(id, call, mostSimilarRecord(activity, facts, bytes), (stored) =>
        this.#insert(head, event, origin, stored),
      );
      addCall(activity, facts, { seq, bytes });
      this.modelTallies.add(head.run, call);
    });
  }

  /** Finds what a rollout's next call repeats of its last. */
  finderFor(id: string): SpanFinder {
    return this.#records.finderFor(id);
  }

  /** The record of one model call. */
  callAt(seq: number): RawJson | undefined {
    const bytes = this.#records.at(seq);
    return bytes && RawJson.ofBytes(bytes);
  }

  /** The records that a request with these marks may go on from: its conversation's last, then the rollout's latest. */
  *latestCalls(id: string, marks: readonly string[]): Generator<RawJson> {
    const own = conversationOf(this.activities.of(id), marks)?.record.seq;
    const latest = this.database.all<{ seq: number }>(
      `SELECT seq FROM events WHERE rollout = (SELECT seq FROM rollouts WHERE id = ?) AND event_type = ?
       AND origin ->> 'by' = 'proxy' AND origin ->> 'ending' = 'whole' ORDER BY seq DESC LIMIT ${LATEST_CALLS_MAX}`,
      id,
      MODEL_REQUEST,
    );
    for (const seq of new Set([own, ...latest.map((row) => row.seq)])) {
      const record = seq === undefined ? undefined : this.callAt(seq);
      if (record) yield record;
    }
  }

  /** The events of the rollout's last attempt, read one at a time so that a long trajectory is never held whole. */
  *of(id: string, type?: string, skip = 0): Generator<StoredEvent> {
    const head = headOf(this.database, id);
    if (!head) return;
    const attempt_id = currentAttempt(head);
    const records = new RecordReader(this.database);
    for (let after = 0; ; ) {
      const row = this.database.get<EventRow>(
        `SELECT seq, event_type, timestamp, data, origin, base, delta FROM events
         WHERE rollout = ? AND attempt_id = ? AND seq > ? AND event_type = ifnull(?, event_type)
         ORDER BY seq LIMIT 1 OFFSET +?`,
        head.seq,
        attempt_id,
        after,
        type ?? null,
        after === 0 ? skip : 0,
      );
      const record = row && records.read(row.seq, row);
      if (!row || !record) return;
      const { seq, event_type, timestamp } = row;
      after = seq;
      let parsed: RawJson | undefined;
      const data = (): RawJson => {
        parsed ??= new RawJson(record.text());
        return parsed;
      };
      const origin = row.origin === null ? originInFormat1(data()) : JSON.parse(row.origin);
      yield {
        ...{ seq, event_type, rollout_id: id, attempt_id, timestamp, origin, growth: record.growth },
        get data() {
          return data();
        },
      };
    }
  }

  /** Of the rollout's last attempt. */
  count(id: string): number {
    const head = headOf(this.database, id);
    const sql = "SELECT count(*) AS count FROM events WHERE rollout = ? AND attempt_id = ?";
    return (head && this.database.get<{ count: number }>(sql, head.seq, currentAttempt(head))?.count) ?? 0;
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

  #insert(
    { seq }: Pick<RolloutHead, "seq">,
    { attempt_id, event_type, timestamp }: Omit<RolloutEvent, "rollout_id" | "data">,
    origin: Origin,
    { data, base, delta }: StoredData,
  ): number {
    const { lastInsertRowid } = this.database.run(
      `INSERT INTO events (rollout, attempt_id, event_type, timestamp, data, origin, base, delta)
       VALUES (?, ?, ?, ?, CAST(? AS TEXT), ?, ?, ?)`,
      ...[seq, attempt_id, event_type, timestamp, data, JSON.stringify(origin), base, delta],
    );
    return Number(lastInsertRowid);
  }
}

const currentAttempt = (head: RolloutHead): string => head.last_attempt_id || ATTEMPT_ID_DEFAULT;

/** Format 1 did not say who wrote an event, but its proxy always wrote these. */
const originInFormat1 = (data: RawJson): Origin => ({
  by: data.get("retry_count") && data.get("latency_ms") ? "proxy" : "operator",
});

/** The last of the call's own conversation, or else the one nearest in size, which may share its tools. */
function mostSimilarRecord(activity: Activity, facts: CallFacts, length: number): number | undefined {
  const own = conversationOf(activity, facts.marks)?.record;
  if (own) return own.seq;
  const distance = ({ bytes }: { bytes: number }): number => Math.abs(bytes - length);
  return activity.conversations.map(({ record }) => record).sort((a, b) => distance(a) - distance(b))[0]?.seq;
}

import { RawJson } from "../json/raw-json.js";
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
import {
  type Activity,
  addCall,
  type CallFacts,
  conversationOf,
  evidenceOf,
  newActivity,
} from "../scoring/activity.js";
import { type CallEvidence, NO_CALLS } from "../scoring/calls.js";
import { CallRecords, type StoredData } from "./call-records.js";
import type { Database } from "./database.js";
import type { Endings } from "./endings.js";
import { addToTally, type ModelTally, tallyOfRun } from "./model-tallies.js";
import { GATEWAY_RUN, headOf, type RolloutHead, type Seconds } from "./rows.js";

/** Of what one agent posts. */
export const AGENT_EVENTS_MAX = 10_000;
export const AGENT_EVENT_BYTES_MAX = 64 * 1024 * 1024;
const LATEST_CALLS_MAX = 16;
const ACTIVITIES_CACHED_MAX = 4096;

export interface RecordedCall {
  attemptId: string;
  /** JSON in UTF-8. */
  data: Buffer;
  facts: CallFacts;
  latencyMs: number;
  isResent: boolean;
}

type ActivityRow = Pick<RolloutHead, "seq" | "run"> & { reward: number | null; of_calls: string | null };
type EventRow = StoredData & { seq: number; event_type: string; timestamp: number; origin: string | null };

export class Events {
  readonly #records: CallRecords;
  /** By rollout. Each saves parsing, unless its write was undone or another process has written since. */
  readonly #lastKept = new Map<number, { text: string; activity: Activity }>();

  constructor(
    private readonly database: Database,
    private readonly endings: Endings,
    private readonly now: Seconds,
  ) {
    this.#records = new CallRecords(database, "writer");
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
    if (type === REWARD && attemptId === currentAttempt(head)) this.#keepReward(head, rewardOf(data));
    const event = { event_type: type, rollout_id: id, attempt_id: attemptId, timestamp: this.now(), data };
    this.#insert(head, event, { by }, { data: data.text, base: null, delta: null });
    return event;
  }

  /** Counts an event of the agent's against its caps. False if there is no room for it. */
  admitFromAgent(id: string, bytes: number): boolean {
    let hasRoom = true;
    this.amendActivity(id, (activity) => {
      const posted = {
        events: (activity.posted?.events ?? 0) + 1,
        bytes: (activity.posted?.bytes ?? 0) + bytes,
      };
      hasRoom = posted.events <= AGENT_EVENTS_MAX && posted.bytes <= AGENT_EVENT_BYTES_MAX;
      if (hasRoom) activity.posted = posted;
    });
    return hasRoom;
  }

  /** `amend` brings in what the proxy has learnt since its last write. */
  appendCall(id: string, call: RecordedCall, amend?: (activity: Activity) => void): void {
    const head = this.#activityRow(id);
    if (!head) return;
    const { data, facts } = call;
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
    const activity = this.#takeActivity(head);
    amend?.(activity);
    const event = {
      event_type: facts.isJudge ? JUDGE_REQUEST : MODEL_REQUEST,
      attempt_id: call.attemptId,
      timestamp: this.now(),
    };
    const seq = this.#records.write(data, likestRecord(activity, call), (stored) =>
      this.#insert(head, event, origin, stored),
    );
    addCall(activity, facts, { seq, bytes: data.length });
    this.#keepActivity(head, activity);
    addToTally(this.database, head.run, call);
  }

  /** A control call leaves no event, and counts in its run's cost alone. */
  countControl(run: number, call: Pick<RecordedCall, "facts" | "latencyMs">): void {
    addToTally(this.database, run, call);
  }

  /** The record of one model call. */
  callAt(seq: number): RawJson | undefined {
    const text = this.#records.at(seq);
    return text === undefined ? undefined : new RawJson(text);
  }

  /** The records that a request with these marks may go on from: its conversation's last, then the rollout's latest. */
  *latestCalls(id: string, marks: readonly string[]): Generator<RawJson> {
    const own = conversationOf(this.activity(id), marks)?.record.seq;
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

  /** For what leaves no event, such as a call that was turned away. */
  amendActivity(id: string, amend: (activity: Activity) => void): void {
    const head = this.#activityRow(id);
    if (!head) return;
    const activity = this.#takeActivity(head);
    amend(activity);
    this.#keepActivity(head, activity);
  }

  /** The events of the rollout's last attempt, read one at a time so that a long trajectory is never held whole. */
  *of(id: string, type?: string, skip = 0): Generator<StoredEvent> {
    const head = headOf(this.database, id);
    if (!head) return;
    const attempt_id = currentAttempt(head);
    const records = new CallRecords(this.database, "reader");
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

  activity(id: string): Activity {
    return activityFrom(this.#activityRow(id)?.of_calls);
  }

  evidence(id: string): CallEvidence {
    const row = this.#activityRow(id);
    return row ? evidenceOf(activityFrom(row.of_calls), row.reward) : NO_CALLS;
  }

  /** Whether the infrastructure, or a cancellation, has left the rollout without a score. */
  isSpoiled(id: string): boolean {
    const sql = "SELECT 1 FROM rollouts WHERE id = ? AND (fault = 'infrastructure' OR cause = 'cancelled')";
    return this.database.get(sql, id) !== undefined;
  }

  /** Before a run's first call has ended. */
  noteCalled(run: number): void {
    this.database.run(
      `INSERT OR IGNORE INTO model_tallies (run, calls, failed_calls, prompt_tokens, completion_tokens, latency_ms_sum)
       VALUES (?, 0, 0, 0, 0, 0)`,
      run,
    );
  }

  wasCalled(run: number): boolean {
    return this.database.get("SELECT 1 FROM model_tallies WHERE run = ?", run) !== undefined;
  }

  modelTally(run = GATEWAY_RUN): ModelTally {
    return tallyOfRun(this.database, run);
  }

  #activityRow(id: string): ActivityRow | undefined {
    const sql =
      "SELECT seq, run, activity.reward, of_calls FROM rollouts LEFT JOIN activity ON rollout = seq WHERE id = ?";
    return this.database.get(sql, id);
  }

  /** To be changed, so it leaves the cache until it is kept again. */
  #takeActivity({ seq, of_calls }: ActivityRow): Activity {
    const last = this.#lastKept.get(seq);
    this.#lastKept.delete(seq);
    return last?.text === of_calls ? last.activity : activityFrom(of_calls);
  }

  #keepActivity({ seq }: ActivityRow, activity: Activity): void {
    const text = JSON.stringify(activity);
    if (this.#lastKept.size >= ACTIVITIES_CACHED_MAX) this.#lastKept.clear();
    this.#lastKept.set(seq, { text, activity });
    this.database.run(
      "INSERT INTO activity (rollout, of_calls) VALUES (?, ?) ON CONFLICT DO UPDATE SET of_calls = excluded.of_calls",
      seq,
      text,
    );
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

  #keepReward(head: RolloutHead, reward: number | null): void {
    const { seq, run } = head;
    this.database.run(
      "INSERT INTO activity (rollout, reward) VALUES (?, ?) ON CONFLICT DO UPDATE SET reward = excluded.reward",
      seq,
      reward,
    );
    // A run's verdict is final.
    if (run === GATEWAY_RUN) this.endings.rewardLate(head, reward);
  }
}

const currentAttempt = (head: RolloutHead): string => head.last_attempt_id || ATTEMPT_ID_DEFAULT;

/** One that an earlier release stored has fewer members. */
function activityFrom(json: string | null | undefined): Activity {
  const stored: Partial<Activity> | null = JSON.parse(json ?? "null");
  return stored?.firstCalls ? (stored as Activity) : Object.assign(newActivity(), stored);
}

/** That format did not say who wrote an event, but its proxy always wrote these. */
const originInFormat1 = (data: RawJson): Origin => ({
  by: data.get("retry_count") && data.get("latency_ms") ? "proxy" : "operator",
});

/** The last of the call's own conversation, or else the one nearest in size, which may share its tools. */
function likestRecord(activity: Activity, { facts, data }: RecordedCall): number | undefined {
  const own = conversationOf(activity, facts.marks)?.record;
  if (own) return own.seq;
  const distance = ({ bytes }: { bytes: number }): number => Math.abs(bytes - data.length);
  return activity.conversations.map(({ record }) => record).sort((a, b) => distance(a) - distance(b))[0]?.seq;
}

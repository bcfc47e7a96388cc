import { type Activity, evidenceOf, newActivity } from "../scoring/activity.js";
import { type CallEvidence, NO_CALLS } from "../scoring/calls.js";
import type { Database } from "./database.js";
import { RecentValues } from "./recent-values.js";
import type { RolloutHead } from "./rows.js";

/** Of what one agent posts. */
export const AGENT_EVENTS_MAX = 10_000;
export const AGENT_EVENT_BYTES_MAX = 64 * 1024 * 1024;
const CACHED_MAX = 4096;

type Row = Pick<RolloutHead, "seq" | "run"> & { reward: number | null; of_calls: string | null };

/** What each rollout's calls and events add up to, so that its verdict reads none of them. */
export class Activities {
  /** By rollout. Each saves parsing, unless its write was undone or another process has written since. */
  readonly #lastWritten = new RecentValues<number, { text: string; activity: Activity }>(CACHED_MAX);

  constructor(private readonly database: Database) {}

  of(id: string): Activity {
    return activityFrom(this.#row(id)?.of_calls);
  }

  evidence(id: string): CallEvidence {
    const row = this.#row(id);
    return row ? evidenceOf(activityFrom(row.of_calls), row.reward) : NO_CALLS;
  }

  /** `change` is not called if there is no such rollout. */
  amend(id: string, change: (activity: Activity, rollout: Pick<RolloutHead, "seq" | "run">) => void): void {
    const row = this.#row(id);
    if (!row) return;
    // Taken out of the cache, in case `change` throws halfway.
    const last = this.#lastWritten.take(row.seq);
    const activity = last?.text === row.of_calls ? last.activity : activityFrom(row.of_calls);
    change(activity, row);
    const text = JSON.stringify(activity);
    this.#lastWritten.set(row.seq, { text, activity });
    this.database.run(
      "INSERT INTO activity (rollout, of_calls) VALUES (?, ?) ON CONFLICT DO UPDATE SET of_calls = excluded.of_calls",
      row.seq,
      text,
    );
  }

  /** Counts an event of the agent's against its caps. False if there is no room for it. */
  admitFromAgent(id: string, bytes: number): boolean {
    let hasRoom = true;
    this.amend(id, (activity) => {
      const posted = {
        events: (activity.posted?.events ?? 0) + 1,
        bytes: (activity.posted?.bytes ?? 0) + bytes,
      };
      hasRoom = posted.events <= AGENT_EVENTS_MAX && posted.bytes <= AGENT_EVENT_BYTES_MAX;
      if (hasRoom) activity.posted = posted;
    });
    return hasRoom;
  }

  setReward({ seq }: RolloutHead, reward: number | null): void {
    this.database.run(
      "INSERT INTO activity (rollout, reward) VALUES (?, ?) ON CONFLICT DO UPDATE SET reward = excluded.reward",
      seq,
      reward,
    );
  }

  #row(id: string): Row | undefined {
    const sql =
      "SELECT seq, run, activity.reward, of_calls FROM rollouts LEFT JOIN activity ON rollout = seq WHERE id = ?";
    return this.database.get(sql, id);
  }
}

/** One that an earlier release stored has fewer members. */
function activityFrom(json: string | null | undefined): Activity {
  const stored: Partial<Activity> | null = JSON.parse(json ?? "null");
  return stored?.firstCalls ? (stored as Activity) : Object.assign(newActivity(), stored);
}

import { type Activity, addEnding, type CallEnd } from "../scoring/activity.js";
import type { RecordedCall } from "../store/events.js";
import type { Store } from "../store/store.js";
import type { Wait } from "./wait.js";

const UNWRITTEN_MAX = 16;

export interface CallInFlight {
  /** As the controller that forwarded it has named it. */
  name: string | undefined;
  wait: Wait;
  /** Does nothing once it has been answered. */
  cancel(): void;
  /** Resolves once it is on record. */
  done: Promise<void>;
}

/** What only the proxy knows of one rollout: its calls in flight, and what could not be written yet. */
export class RolloutCalls {
  readonly inFlight = new Set<CallInFlight>();
  /** Those that will count against a cap, and are not yet on record. */
  readonly charged = { model: 0, judge: 0 };
  /** How many are waiting out an outage. */
  inOutage = 0;
  #waiting = 0;
  #atServer = 0;
  #since = 0;
  #heldMs = 0;
  #unwritten: CallEnd[] = [];

  constructor(
    private readonly store: Store,
    readonly id: string,
  ) {}

  get isIdle(): boolean {
    return this.inFlight.size + this.#waiting + this.#unwritten.length === 0;
  }

  /** Runs `work` as a part of a call's life. Whatever of it is not spent `atServer` is held time. */
  async holding<Result>(work: () => Promise<Result>): Promise<Result> {
    this.#count(1, 0);
    try {
      return await work();
    } finally {
      this.#count(-1, 0);
    }
  }

  async atServer<Result>(work: () => Promise<Result>): Promise<Result> {
    this.#count(0, 1);
    try {
      return await work();
    } finally {
      this.#count(0, -1);
    }
  }

  /** Time that its agent lost to Reins or to an outage, and that `holding` did not count. */
  owe(ms: number): void {
    this.#heldMs += ms;
  }

  /** The store's, brought up to now. */
  activity(): Activity {
    this.#count(0, 0);
    const activity = this.store.activities.of(this.id);
    catchUp(activity, this.#heldMs, this.#unwritten);
    return activity;
  }

  record(call: RecordedCall): Promise<void> {
    return this.#write((amend) => this.store.events.appendCall(this.id, call, amend));
  }

  /** For a call that leaves no event. If this cannot be written either, it is remembered. */
  note(call: CallEnd): Promise<void> {
    this.#unwritten = [...this.#unwritten, call].slice(-UNWRITTEN_MAX);
    return this.amend(() => {}).catch(() => {});
  }

  amend(change: (activity: Activity) => void): Promise<void> {
    return this.#write((amend) =>
      this.store.activities.amend(this.id, (activity) => {
        amend(activity);
        change(activity);
      }),
    );
  }

  async #write(work: (amend: (activity: Activity) => void) => void): Promise<void> {
    let [heldMs, unwritten]: [number, CallEnd[]] = [0, []];
    try {
      await this.store.write(() => {
        this.#count(0, 0);
        [heldMs, unwritten, this.#heldMs, this.#unwritten] = [this.#heldMs, this.#unwritten, 0, []];
        work((activity) => catchUp(activity, heldMs, unwritten));
      });
    } catch (error) {
      this.#heldMs += heldMs;
      this.#unwritten.unshift(...unwritten);
      throw error;
    }
  }

  #count(waiting: number, atServer: number): void {
    const now = performance.now();
    if (this.#waiting > 0 && this.#atServer === 0) this.#heldMs += now - this.#since;
    this.#since = now;
    this.#waiting += waiting;
    this.#atServer += atServer;
  }
}

function catchUp(activity: Activity, heldMs: number, unwritten: readonly CallEnd[]): void {
  activity.held_ms += Math.floor(heldMs);
  for (const call of unwritten) addEnding(activity, call);
}

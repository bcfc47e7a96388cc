import { type Clock, systemClock } from "./clock.js";
import { within } from "./deadline.js";
import { deferred } from "./deferred.js";
import { Membership } from "./membership.js";
import { messageOf } from "./message.js";
import type { StopCause, StopOptions, Stoppable } from "./stoppable.js";

export interface ScopeOptions {
  /** How long one stop waits for a member or a teardown. Default 30 s. */
  deadlineMs?: number;
  clock?: Clock;
}

export interface MemberOptions {
  /** A name for `get`. A later member takes the name over; the earlier one stays owned until it stops. */
  key?: string;
}

/** Refuses a new member, and is the reason on the signal of one that is still starting. */
export class ScopeClosedError extends Error {
  override readonly name = "ScopeClosedError";
  readonly stopCause: StopCause;

  constructor(stopCause: StopCause) {
    super("Nothing new can start, because its owner is stopping.");
    this.stopCause = stopCause;
  }
}

/** Owns things that can be stopped, and lets go of each only once it has. */
export class Scope<Member extends Stoppable = Stoppable> implements Stoppable {
  readonly #deadlineMs: number;
  readonly #clock: Clock;
  readonly #owned = new Set<Membership<Member>>();
  readonly #byMember = new Map<Member, Membership<Member>>();
  readonly #byKey = new Map<string, Membership<Member>>();
  readonly #starting = new Set<AbortController>();
  readonly #teardowns: Membership<Stoppable>[] = [];
  readonly #done = deferred<{ clean: true }>();
  #closed: ScopeClosedError | undefined;

  constructor({ deadlineMs = 30_000, clock = systemClock }: ScopeOptions = {}) {
    this.#deadlineMs = deadlineMs;
    this.#clock = clock;
  }

  /** Resolves when a stop has succeeded. */
  get done(): Promise<{ readonly clean: true }> {
    return this.#done.promise;
  }

  /** Counts members that are still starting too. */
  get size(): number {
    return this.#owned.size;
  }

  get isStopping(): boolean {
    return this.#closed !== undefined;
  }

  members(): Member[] {
    return [...this.#byMember.keys()];
  }

  get(key: string): Member | undefined {
    return this.#byKey.get(key)?.member;
  }

  /** Owns what `create` makes from this moment on. If `create` fails, it must leave nothing behind. */
  async start<Started extends Member>(
    create: (signal: AbortSignal) => Promise<Started>,
    options: MemberOptions = {},
  ): Promise<Started> {
    const membership = this.#admit(options);
    const starting = new AbortController();
    this.#starting.add(starting);
    try {
      return this.#own(await create(starting.signal), membership);
    } catch (error) {
      membership.ended();
      throw error;
    } finally {
      this.#starting.delete(starting);
    }
  }

  /** If this throws because the scope is stopping, the member is still the caller's to stop. */
  add<Added extends Member>(member: Added, options: MemberOptions = {}): Added {
    return this.#byMember.has(member) ? member : this.#own(member, this.#admit(options));
  }

  /** Runs once every member has stopped; the last one deferred runs first. */
  defer(teardown: () => unknown): void {
    if (this.#closed) throw this.#closed;
    const membership = new Membership<Stoppable>(() => this.#teardowns.pop());
    membership.started({ stop: async () => teardown() });
    this.#teardowns.push(membership);
  }

  /** Stops one member. If that fails, it stays owned. */
  async release(member: Member, options: StopOptions = {}): Promise<void> {
    const membership = this.#byMember.get(member);
    if (membership) await this.#stopWithinDeadline(membership, options, "Stopping");
  }

  /** Rejects with every failure together. Call it again to retry what is left. */
  async stop({ force, cause = "cancelled" }: StopOptions = {}): Promise<void> {
    this.#closed ??= new ScopeClosedError(cause);
    const options = { force, cause: this.#closed.stopCause };
    for (const starting of this.#starting) starting.abort(this.#closed);
    const results = await Promise.allSettled(
      [...this.#owned].map((membership) => this.#stopWithinDeadline(membership, options, "Stopping")),
    );
    const failures = results.flatMap((result) => (result.status === "rejected" ? [result.reason] : []));
    if (failures.length > 0) throw stopFailure(failures);

    for (let teardown = this.#teardowns.at(-1); teardown; teardown = this.#teardowns.at(-1)) {
      await this.#stopWithinDeadline(teardown, {}, "A teardown").catch((error: unknown) => {
        throw stopFailure([error]);
      });
    }
    this.#done.resolve({ clean: true });
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.stop();
  }

  #admit({ key }: MemberOptions): Membership<Member> {
    if (this.#closed) throw this.#closed;
    const membership: Membership<Member> = new Membership(() => {
      if (!this.#owned.delete(membership)) return;
      if (membership.member) this.#byMember.delete(membership.member);
      if (key !== undefined && this.#byKey.get(key) === membership) this.#byKey.delete(key);
    });
    this.#owned.add(membership);
    if (key !== undefined) this.#byKey.set(key, membership);
    return membership;
  }

  #own<Owned extends Member>(member: Owned, membership: Membership<Member>): Owned {
    this.#byMember.set(member, membership);
    membership.started(member);
    return member;
  }

  async #stopWithinDeadline(
    membership: Membership<Stoppable>,
    options: StopOptions,
    what: string,
  ): Promise<void> {
    try {
      await within(this.#deadlineMs, what, membership.stop(options), this.#clock);
    } catch (error) {
      membership.hasFailed = true;
      throw error;
    }
  }
}

function stopFailure(failures: unknown[]): AggregateError {
  const [first] = failures;
  const others = failures.length > 1 ? ` (and ${failures.length - 1} more)` : "";
  return new AggregateError(failures, `${messageOf(first)}${others}`);
}

import { type Deferred, deferred } from "./deferred.js";
import type { StopOptions, Stoppable } from "./stoppable.js";

/** One member, from before it has started until it has stopped. */
export class Membership<Member extends Stoppable> {
  member: Member | undefined;
  /** A failure is settled only by a stop that succeeds, never by the member ending later. */
  hasFailed = false;
  #options: StopOptions = {};
  #attempt: Deferred<void> | undefined;
  #calls = 0;
  readonly #forget: () => void;

  constructor(forget: () => void) {
    this.#forget = forget;
  }

  started(member: Member): void {
    this.member = member;
    member.done?.then(
      ({ clean }) => {
        if (clean && !this.hasFailed && !this.#attempt) this.#forget();
      },
      () => {},
    );
    if (this.#attempt) void this.#call(member);
  }

  /** It failed to start, or it has stopped. */
  ended(): void {
    this.#forget();
    this.#attempt ??= deferred();
    this.#attempt.resolve();
  }

  /** The first cause stands, and force, once asked for, stays. */
  stop({ force = false, cause = "cancelled" }: StopOptions): Promise<void> {
    const isNews = !this.#attempt || (force && !this.#options.force);
    this.#options = { force: force || this.#options.force === true, cause: this.#options.cause ?? cause };
    this.#attempt ??= deferred();
    const { promise } = this.#attempt;
    if (isNews && this.member) void this.#call(this.member);
    return promise;
  }

  /** Any call's success ends the attempt. Only the latest call's failure does: it may outdo an earlier one. */
  async #call(member: Member): Promise<void> {
    const call = ++this.#calls;
    const attempt = this.#attempt;
    try {
      await member.stop(this.#options);
      this.ended();
    } catch (error) {
      if (call !== this.#calls || !attempt) return;
      this.hasFailed = true;
      this.#attempt = undefined;
      attempt.reject(error);
    }
  }
}

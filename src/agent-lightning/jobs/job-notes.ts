import type { Annotation, Claim } from "../../controller/ports.js";
import { retryDelayMs } from "../../controller/retry.js";
import { pause } from "../../scope/deadline.js";
import { UNWANTED } from "../../scope/unwanted.js";

const PREFIX = "Waiting: ";

/** Puts a running rollout's Job, and why it waits, on record. In order, and again if the gateway did not take it. */
export class JobNotes {
  /** At first, what an earlier controller said. */
  waiting: string | undefined;
  readonly #ended = new AbortController();
  #sent: Promise<void> = Promise.resolve();

  constructor(private readonly claim: Claim | undefined) {
    const message = claim?.rollout.status.error_message;
    if (message?.startsWith(PREFIX)) this.waiting = message.slice(PREFIX.length);
  }

  setJobName(jobName: string): void {
    this.#send({ jobName }, () => true);
  }

  /** Says whether that is news. */
  setWaiting(reason: string | undefined): boolean {
    if (reason === this.waiting) return false;
    this.waiting = reason;
    this.#send({ note: reason ? PREFIX + reason : null }, () => reason === this.waiting);
    return true;
  }

  /** Retries nothing more, and resolves once what is left has been tried. */
  end(): Promise<void> {
    this.#ended.abort(UNWANTED);
    return this.#sent;
  }

  #send(annotation: Annotation, isCurrent: () => boolean): void {
    const { signal } = this.#ended;
    this.#sent = this.#sent.then(async () => {
      for (let failures = 1; isCurrent(); failures++) {
        try {
          return await this.claim?.annotate?.(annotation);
        } catch {
          // Asking for work meets the same outage, and tells of it.
          await pause(retryDelayMs(failures), signal);
          if (signal.aborted) return;
        }
      }
    });
  }
}

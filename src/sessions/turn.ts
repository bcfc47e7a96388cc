import type { PromptResponse, SessionUpdate } from "@agentclientprotocol/sdk";
import { type Deferred, deferred } from "../scope/deferred.js";

/** A reader this far behind makes the agent wait. */
const BACKLOG_WAIT = 1024 * 1024;
/** With no reader, or once the agent must not be kept waiting, the oldest updates beyond this are dropped. */
const BACKLOG_MAX = 8 * 1024 * 1024;
const UPDATE_OVERHEAD = 256;

/** One prompt and its answer. Iterate once for its updates; the loop ends with the turn, or throws its error. */
export interface Turn extends AsyncIterable<SessionUpdate> {
  readonly result: Promise<PromptResponse>;
  /** Updates that were let go because nothing was reading them. */
  readonly droppedUpdates: number;
  /** Asks the agent to stop. One that does not end its turn within 10 s is closed. */
  cancel(): void;
}

export class BufferedTurn implements Turn {
  readonly result: Promise<PromptResponse>;
  droppedUpdates = 0;
  updates = 0;
  readonly #cancellation = new AbortController();
  readonly #backlog: { update: SessionUpdate; size: number }[] = [];
  #backlogSize = 0;
  #reader: "absent" | "reading" | "gone" = "absent";
  #isOver = false;
  #arrival: Deferred<void> | undefined;
  #room: Deferred<void> | undefined;

  constructor(run: (turn: BufferedTurn) => Promise<PromptResponse>) {
    this.result = run(this).finally(() => {
      this.#isOver = true;
      this.#arrival?.resolve();
      this.#room?.resolve();
    });
    // Whoever iterates gets the error there.
    this.result.catch(() => {});
  }

  get cancellation(): AbortSignal {
    return this.#cancellation.signal;
  }

  cancel(): void {
    if (this.#isOver) return;
    this.#cancellation.abort();
    this.#room?.resolve();
  }

  /** Returns a promise if the agent should wait for the reader. */
  push(update: SessionUpdate, textLength: number): Promise<void> | undefined {
    this.updates++;
    if (this.#reader === "gone") return;
    const size = textLength + UPDATE_OVERHEAD;
    while (this.#backlogSize > BACKLOG_MAX && this.#shift()) this.droppedUpdates++;
    this.#backlog.push({ update, size });
    this.#backlogSize += size;
    this.#arrival?.resolve();
    if (this.#reader === "absent" || this.cancellation.aborted || this.#backlogSize <= BACKLOG_WAIT) return;
    this.#room = deferred();
    return this.#room.promise;
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<SessionUpdate> {
    if (this.#reader !== "absent") throw new TypeError("A turn's updates can be read only once.");
    this.#reader = "reading";
    try {
      while (this.#backlog.length > 0 || !this.#isOver) {
        const update = this.#shift();
        if (update) {
          yield update;
        } else {
          this.#arrival = deferred();
          await this.#arrival.promise;
        }
      }
    } finally {
      this.#reader = "gone";
      this.#backlog.length = 0;
      this.#room?.resolve();
    }
    await this.result;
  }

  #shift(): SessionUpdate | undefined {
    const first = this.#backlog.shift();
    this.#backlogSize -= first?.size ?? 0;
    if (this.#backlogSize <= BACKLOG_WAIT) this.#room?.resolve();
    return first?.update;
  }
}

import type { Socket } from "node:net";
import { Readable } from "node:stream";
import { systemClock } from "../scope/clock.js";

/** Only a stranger that was handed the pipe can keep it open, or keep filling it, past these. */
const DRAIN_MS_MAX = 1000;
const DRAIN_BYTES_MAX = 4 * 1024 * 1024;

/** A tree's stdout or stderr. It applies backpressure while the tree lives, and loses nothing afterwards. */
export class Output extends Readable {
  readonly #pipe: Socket;
  #drainedBytes: number | undefined;

  constructor(pipe: Socket) {
    super();
    this.#pipe = pipe;
    pipe
      .on("data", (chunk: Buffer) => {
        const wantsMore = this.push(chunk);
        if (this.#drainedBytes === undefined) {
          if (!wantsMore) pipe.pause();
          return;
        }
        this.#drainedBytes += chunk.length;
        if (this.#drainedBytes > DRAIN_BYTES_MAX) pipe.destroy();
      })
      .on("error", () => {})
      .on("close", () => this.push(null));
    // A quick, silent root can close it before its start is even reported.
    if (pipe.destroyed) this.push(null);
  }

  override _read(): void {
    this.#pipe.resume();
  }

  override _destroy(error: Error | null, callback: (error: Error | null) => void): void {
    this.#pipe.destroy();
    callback(error);
  }

  /** Moves what the pipe still holds into memory, so that its descriptor is freed even if nobody reads. */
  async drain(): Promise<void> {
    if (this.#pipe.destroyed) return;
    this.#drainedBytes = 0;
    const cancel = systemClock.after(DRAIN_MS_MAX, () => this.#pipe.destroy());
    await new Promise((resolve) => this.#pipe.resume().once("close", resolve));
    cancel();
  }
}

import { readSync } from "node:fs";
import { Socket } from "node:net";
import { type Duplex, Readable } from "node:stream";
import { setImmediate as nextTurn } from "node:timers/promises";
import { systemClock } from "../scope/clock.js";
import { closePipe, type PipeEnd } from "./stdio.js";

/** Only a stranger that was handed the pipe can keep it open, or keep filling it, past these. */
const DRAIN_MS_MAX = 1000;
const DRAIN_BYTES_MAX = 4 * 1024 * 1024;

const scratch = Buffer.allocUnsafeSlow(64 * 1024);

/** A tree's stdout or stderr. It applies backpressure while the tree lives, and loses nothing afterwards. */
export class Output extends Readable {
  /** A descriptor becomes a socket only if it must be waited on: that costs more than a quick command does. */
  #pipe: PipeEnd | undefined;
  #drainedBytes: number | undefined;

  constructor(pipe: PipeEnd) {
    super();
    this.#pipe = typeof pipe === "number" ? pipe : this.#follow(pipe);
  }

  override _read(): void {
    if (typeof this.#pipe === "number")
      this.#pipe = this.#follow(new Socket({ fd: this.#pipe, readable: true, writable: false }));
    this.#pipe?.resume();
  }

  override _destroy(error: Error | null, callback: (error: Error | null) => void): void {
    closePipe(this.#pipe);
    this.#pipe = undefined;
    callback(error);
  }

  /** Moves what the pipe still holds into memory, so that its descriptor is freed even if nobody reads. */
  async drain(): Promise<void> {
    const pipe = this.#pipe;
    if (typeof pipe === "number") this.#drainDescriptor(pipe);
    else if (pipe && !pipe.destroyed) await this.#drainSocket(pipe);
    // A quick tree can end before its spawn has resolved, and a listener added then needs a turn to hear it.
    if (this.readableLength > 0) await nextTurn();
  }

  #follow(pipe: Duplex): Duplex {
    // A quick, silent root can close it before its start is even reported.
    if (pipe.destroyed) this.push(null);
    return pipe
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
  }

  async #drainSocket(pipe: Duplex): Promise<void> {
    this.#drainedBytes = 0;
    const cancel = systemClock.after(DRAIN_MS_MAX, () => pipe.destroy());
    await new Promise((resolve) => pipe.resume().once("close", resolve));
    cancel();
  }

  #drainDescriptor(fd: number): void {
    this.#pipe = undefined;
    for (let bytes = 0, count: number; bytes <= DRAIN_BYTES_MAX; bytes += count) {
      count = readWaiting(fd);
      if (count === 0) break;
      this.push(Buffer.from(scratch.subarray(0, count)));
    }
    closePipe(fd);
    this.push(null);
  }
}

function readWaiting(fd: number): number {
  try {
    return readSync(fd, scratch);
  } catch {
    // EAGAIN: it is empty, and a stranger holds its other end.
    return 0;
  }
}

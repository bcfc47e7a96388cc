import { systemClock } from "../scope/clock.js";
import type { Link } from "./link.js";
import { type KeeperEvent, parseEvent } from "./protocol.js";
import { openKeeperPipe } from "./stdio.js";

/** A keeper that is this late with an answer is given up. */
export const LATE_MS = 5000;
const LINE_LENGTH_MAX = 1024;

export interface Listener {
  /** Returns false if the event makes no sense at this point. */
  onEvent(event: KeeperEvent): boolean;
  /** The keeper is gone. `isSwept` says that the fork server then confirmed the tree empty. */
  onLoss(reason: string, isSwept: boolean): void;
}

const NOBODY: Listener = { onEvent: () => false, onLoss() {} };

/** Talks to one keeper, and deals in bounded time with one that dies, stalls or talks nonsense. */
export class Channel {
  listener: Listener = NOBODY;
  readonly link: Link;
  readonly #deadlines = new Set<() => void>();
  #partialLine = "";
  #abandonedFor: string | undefined;
  #isTrusted = true;
  #hasUnreadRequest = false;

  constructor(link: Link) {
    this.link = link;
    link.control
      .setEncoding("utf8")
      .on("data", (text: string) => this.#receive(text))
      .on("error", ({ code }: NodeJS.ErrnoException) => {
        this.#hasUnreadRequest ||= code === "ECONNRESET" || code === "EPIPE";
      })
      .on("close", () => this.#lose(false));
  }

  /** Whether its keeper is there, and has done nothing wrong. */
  get isSound(): boolean {
    return this.#abandonedFor === undefined && this.link.control.writable;
  }

  /** The system says that the other side closed before it had read all that was sent. */
  get hasUnreadRequest(): boolean {
    return this.#hasUnreadRequest;
  }

  send(request: Buffer): void {
    if (this.link.control.writable) this.link.control.write(request);
  }

  /** Opens the owner's end of a pipe that the keeper has announced. */
  openPipe({ stream, pid, fd, inode }: KeeperEvent & { type: "pipe" }): number {
    return openKeeperPipe(stream, `/proc/${pid}/fd/${fd}`, inode);
  }

  /** Gives the keeper up unless the returned function is called in time. */
  expect(what: string, dueInMs: number): () => void {
    const lateMs = LATE_MS + (this.link.patienceMs ?? 0);
    return this.#after(dueInMs + lateMs, () => this.#abandon(`its keeper was late with ${what}`));
  }

  /** Awaits nothing more, so that any event from now on is nonsense. */
  rest(): void {
    this.listener = NOBODY;
    for (const cancel of this.#deadlines) cancel();
  }

  close(): void {
    this.rest();
    this.link.control.removeAllListeners("close").destroy();
  }

  #after(delayMs: number, callback: () => void): () => void {
    const cancelTimer = systemClock.after(delayMs, callback);
    const cancel = (): void => {
      cancelTimer();
      this.#deadlines.delete(cancel);
    };
    this.#deadlines.add(cancel);
    return cancel;
  }

  #receive(text: string): void {
    if (!this.#isTrusted) {
      if (text.includes("swept\n")) this.#lose(false);
      return;
    }
    const lines = (this.#partialLine + text).split("\n");
    this.#partialLine = lines.pop() ?? "";
    for (const line of lines) {
      if (this.link.control.destroyed || !this.#isTrusted) return;
      if (!this.#dispatch(line)) this.#distrust(line);
    }
    if (this.#partialLine.length > LINE_LENGTH_MAX) this.#distrust(this.#partialLine);
  }

  #dispatch(line: string): boolean {
    let event: KeeperEvent;
    try {
      event = parseEvent(line, this.link.isInSandbox);
    } catch {
      return false;
    }
    if (event.type !== "swept") return this.listener.onEvent(event);
    this.#lose(true);
    return true;
  }

  /** Nothing that comes after nonsense can confirm anything. */
  #distrust(line: string): void {
    this.#isTrusted = false;
    this.#abandon(`its keeper sent nonsense: ${JSON.stringify(line.slice(0, 60))}`);
  }

  #abandon(reason: string): void {
    if (this.#abandonedFor) return;
    this.#abandonedFor = reason;
    this.link.abandon();
    this.#after(LATE_MS, () => {
      this.link.kill();
      this.#lose(false);
    });
  }

  #lose(isSwept: boolean): void {
    const { listener } = this;
    this.close();
    listener.onLoss(this.#abandonedFor ?? "its keeper died", isSwept);
  }
}

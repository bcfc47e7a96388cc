import { statfsSync } from "node:fs";

const LOOK_EVERY_MS = 50;
/** A look that comes this late means that Reins was suspended or blocked, and read no pipe and no socket. */
const STALL_MS_MIN = 500;
/** Of blocks, and of files. On a full disk, rollouts that end keep freeing a few. */
const ROOM_MIN = 64;

/** What has gone wrong with this machine since a rollout began. */
export interface HostRecord {
  readonly folder: string;
  stalledMs(): number;
  /** Whether the temporary folder was ever seen full. */
  wasFull(): boolean;
  end(): void;
}

/** Watches, while any rollout runs, for the faults that would otherwise look like an agent's. */
export class HostWatch {
  #timer: NodeJS.Timeout | undefined;
  #records = 0;
  #lookedAt = 0;
  #stalledMs = 0;
  #timesFull = 0;

  /** `blockedMs` is other time for which Reins could not serve its agents. It only grows. */
  constructor(
    readonly folder: string,
    private readonly blockedMs: () => number,
  ) {}

  begin(): HostRecord {
    if (this.#records++ === 0) {
      this.#lookedAt = performance.now();
      this.#timer = setInterval(() => this.#look(), LOOK_EVERY_MS).unref();
    }
    const [stalledMs, timesFull] = [this.#stalledSoFar(), this.#timesFull];
    return {
      folder: this.folder,
      stalledMs: () => this.#stalledSoFar() - stalledMs,
      wasFull: () => this.#timesFull > timesFull || this.#isFull(),
      end: () => {
        if (--this.#records === 0) clearInterval(this.#timer);
      },
    };
  }

  #look(): void {
    this.#stalledSoFar();
    if (this.#isFull()) this.#timesFull++;
  }

  #stalledSoFar(): number {
    const now = performance.now();
    if (now - this.#lookedAt >= STALL_MS_MIN) this.#stalledMs += now - this.#lookedAt;
    this.#lookedAt = now;
    return this.#stalledMs + this.blockedMs();
  }

  #isFull(): boolean {
    try {
      const { blocks, bfree, bavail, files, ffree } = statfsSync(this.folder);
      const freeBlocks = process.geteuid?.() === 0 ? bfree : bavail;
      // A file system that keeps no count gives a total of 0.
      return (blocks > 0 && freeBlocks < ROOM_MIN) || (files > 0 && ffree < ROOM_MIN);
    } catch {
      // A folder that is gone fails each rollout with its own message.
      return false;
    }
  }
}

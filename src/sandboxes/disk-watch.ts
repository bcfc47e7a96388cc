// Only root can set a quota, and an agent that fills the disk spoils every rollout on it. So sandboxes are measured,
// at once when the disk is seen to fill, and now and then besides: what one frees can hide what another writes.
import { statfsSync } from "node:fs";
import { tmpdir } from "node:os";

const WAIT_MS_MAX = 60_000;
/** A sandbox of many files is left alone for so many times as long as measuring it took. */
const WAIT_OVER_WORK = 50;
/** Of a sandbox's limit: by so much must the disk have filled before it is measured again. */
const STEP_SHARE = 0.1;

export interface Watched {
  bytesMax: number;
  measure(): Promise<number>;
  /** For one whose disk is not this machine's. */
  freeBytes?(): Promise<number>;
  onExcess(): void;
}

interface Entry extends Watched {
  /** Since the last measurement. */
  mostFreeBytes: number;
  measuredAt: number;
  tookMs: number;
}

interface Pace {
  lookEveryMs: number;
  /** For each sandbox that is watched, so that many cost no more than one until the longest wait is reached. */
  waitMsEach: number;
}

/** The sandboxes on one disk, which are measured one at a time. */
class DiskWatch {
  readonly #watched = new Set<Entry>();
  #timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly freeBytes: () => Promise<number>,
    private readonly pace: Pace,
  ) {}

  add(sandbox: Watched): () => void {
    const entry = { ...sandbox, mostFreeBytes: 0, measuredAt: Date.now(), tookMs: 0 };
    this.#watched.add(entry);
    void this.#noteFree([entry]);
    if (!this.#timer) this.#lookLater();
    return () => void this.#watched.delete(entry);
  }

  #lookLater(): void {
    this.#timer = setTimeout(() => this.#look(), this.pace.lookEveryMs).unref();
  }

  async #noteFree(entries: readonly Entry[]): Promise<number> {
    const free = await this.freeBytes().catch(() => 0);
    for (const entry of entries) entry.mostFreeBytes = Math.max(entry.mostFreeBytes, free);
    return free;
  }

  async #look(): Promise<void> {
    const entries = [...this.#watched];
    const free = entries.length > 0 ? await this.#noteFree(entries) : 0;
    for (const entry of entries.filter((each) => this.#isDue(each, free))) {
      const startedAt = Date.now();
      const bytes = this.#watched.has(entry) ? await entry.measure().catch(() => 0) : 0;
      Object.assign(entry, { mostFreeBytes: free, measuredAt: Date.now(), tookMs: Date.now() - startedAt });
      if (!this.#watched.has(entry) || bytes <= entry.bytesMax) continue;
      // Room for the check, which still has to run.
      entry.bytesMax = bytes + entry.bytesMax * STEP_SHARE;
      entry.onExcess();
    }
    if (this.#watched.size > 0) this.#lookLater();
    else this.#timer = undefined;
  }

  #isDue({ bytesMax, mostFreeBytes, measuredAt, tookMs }: Entry, free: number): boolean {
    const waitMs = Math.max(this.pace.waitMsEach * this.#watched.size, WAIT_OVER_WORK * tookMs);
    return (
      mostFreeBytes - free > bytesMax * STEP_SHARE || Date.now() - measuredAt > Math.min(waitMs, WAIT_MS_MAX)
    );
  }
}

async function freeBytesHere(): Promise<number> {
  const { bavail, bsize } = statfsSync(tmpdir());
  return bavail * bsize;
}

const THIS_DISK = new DiskWatch(freeBytesHere, { lookEveryMs: 200, waitMsEach: 5000 });
const OTHER_DISKS_PACE: Pace = { lookEveryMs: 2000, waitMsEach: WAIT_MS_MAX };

/** Returns what ends the watch. A sandbox elsewhere is watched by itself, so that a slow one delays no other. */
export const watchDisk = (sandbox: Watched): (() => void) =>
  (sandbox.freeBytes ? new DiskWatch(sandbox.freeBytes, OTHER_DISKS_PACE) : THIS_DISK).add(sandbox);

// Only root can set a quota, and an agent that fills the disk spoils every rollout on it. So sandboxes are measured,
// at once when the disk is seen to fill, and now and then besides: what one frees can hide what another writes.
import { statfsSync } from "node:fs";
import { tmpdir } from "node:os";
import { attempt } from "../scope/attempt.js";
import { pause } from "../scope/deadline.js";

const LOOK_EVERY_MS = 200;
const ASK_EVERY_MS = 2000;
/** For each sandbox that is watched, so that many cost no more than one until the longest wait is reached. */
const WAIT_MS_EACH = 5000;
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

interface Entry extends Omit<Watched, "freeBytes"> {
  /** As it was at its highest since the last measurement. */
  freeBytes: number;
  measuredAt: number;
  tookMs: number;
}

const watched = new Set<Entry>();
let timer: NodeJS.Timeout | undefined;

function freeBytes(): number {
  const { bavail = 0, bsize = 0 } = attempt(() => statfsSync(tmpdir())) ?? {};
  return bavail * bsize;
}

/** Returns what ends the watch. */
export function watchDisk(sandbox: Watched): () => void {
  if (sandbox.freeBytes) return watchOtherDisk(sandbox, sandbox.freeBytes);
  const entry = { ...sandbox, freeBytes: freeBytes(), measuredAt: Date.now(), tookMs: 0 };
  watched.add(entry);
  if (!timer) timer = setTimeout(look, LOOK_EVERY_MS).unref();
  return () => void watched.delete(entry);
}

function judge(sandbox: Omit<Watched, "freeBytes">, bytes: number): void {
  if (bytes <= sandbox.bytesMax) return;
  // Room for the check, which still has to run.
  sandbox.bytesMax = bytes + sandbox.bytesMax * STEP_SHARE;
  sandbox.onExcess();
}

/** Each by itself, so that a sandbox that is slow to answer delays no other. */
function watchOtherDisk(sandbox: Watched, askFree: () => Promise<number>): () => void {
  const ended = new AbortController();
  async function follow(): Promise<void> {
    let measuredAt = Date.now();
    for (let highest = 0; !ended.signal.aborted; await pause(ASK_EVERY_MS, ended.signal)) {
      const free = await askFree();
      highest = Math.max(highest, free);
      if (highest - free <= sandbox.bytesMax * STEP_SHARE && Date.now() - measuredAt <= WAIT_MS_MAX) continue;
      [highest, measuredAt] = [free, Date.now()];
      const bytes = await sandbox.measure();
      if (!ended.signal.aborted) judge(sandbox, bytes);
    }
  }
  // It fails once the sandbox is gone.
  follow().catch(() => {});
  return () => ended.abort();
}

async function look(): Promise<void> {
  const free = freeBytes();
  const due = [...watched].filter((entry) => {
    entry.freeBytes = Math.max(entry.freeBytes, free);
    const waitMs = Math.min(
      WAIT_MS_MAX,
      Math.max(WAIT_MS_EACH * watched.size, WAIT_OVER_WORK * entry.tookMs),
    );
    return entry.freeBytes - free > entry.bytesMax * STEP_SHARE || Date.now() - entry.measuredAt > waitMs;
  });
  for (const entry of due) {
    const startedAt = Date.now();
    const bytes = watched.has(entry) ? await entry.measure().catch(() => 0) : 0;
    Object.assign(entry, { freeBytes: free, measuredAt: Date.now(), tookMs: Date.now() - startedAt });
    if (watched.has(entry)) judge(entry, bytes);
  }
  timer = watched.size > 0 ? setTimeout(look, LOOK_EVERY_MS).unref() : undefined;
}

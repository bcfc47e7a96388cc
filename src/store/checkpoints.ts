import { once } from "node:events";
import { open } from "node:fs/promises";
import { createRequire } from "node:module";
import { Worker } from "node:worker_threads";
import type Sqlite from "better-sqlite3";

const LOG_BYTES_MAX = 64 * 2 ** 20;
const UNFLUSHED_BYTES_MAX = 8 * 2 ** 20;
const LOOK_GAP_MS = 50;

/** Each round copies what was written during the one before, which is less each time. */
const COPY_LOG = `
  const { driver, path } = require("node:worker_threads").workerData;
  new (require(driver))(path, { fileMustExist: true }).exec("PRAGMA wal_checkpoint;".repeat(3)).close();`;

/**
 * Moves a long write-ahead log into the database on another thread, because waiting for the disk would hold
 * up every request. Returns what to call after each commit.
 */
export function checkpointInBackground(sqlite: Sqlite.Database): () => void {
  const pageBytes = sqlite.pragma("page_size", { simple: true }) as number;
  // For when no thread can be had, or it falls behind.
  sqlite.pragma(`wal_autocheckpoint = ${(2 * LOG_BYTES_MAX) / pageBytes}`);
  const measure = sqlite.prepare<[], { log: number }>("PRAGMA wal_checkpoint(NOOP)");
  let nextLookAt = 0;
  let flushedBytes = 0;

  /** So that closing has little to wait for. SQLite holds no lock on this file, which closing it here would drop. */
  async function flush(bytes: number): Promise<void> {
    if (Math.abs(bytes - flushedBytes) < UNFLUSHED_BYTES_MAX) return;
    flushedBytes = bytes;
    const log = await open(`${sqlite.name}-wal`, "r+");
    await log.datasync().finally(() => log.close());
  }

  async function checkpoint(): Promise<void> {
    const bytes = pageBytes * (measure.get()?.log ?? 0);
    if (bytes < LOG_BYTES_MAX) return flush(bytes);
    const workerData = {
      driver: createRequire(import.meta.url).resolve("better-sqlite3"),
      path: sqlite.name,
    };
    await once(new Worker(COPY_LOG, { eval: true, workerData, execArgv: [] }), "exit");
    // The log starts afresh only once all of it is copied, so the last of it is copied between two writes.
    if (sqlite.open) sqlite.pragma("wal_checkpoint");
  }

  return () => {
    if (performance.now() < nextLookAt) return;
    nextLookAt = Number.POSITIVE_INFINITY;
    // A failure loses nothing, and a disk that is at fault fails the next write too.
    void checkpoint()
      .catch(() => {})
      .then(() => {
        nextLookAt = performance.now() + LOOK_GAP_MS;
      });
  };
}

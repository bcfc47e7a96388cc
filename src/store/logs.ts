import { hash } from "node:crypto";
import { mkdirSync, rmSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { LOG_NAMES, type LogName } from "../rollout/inspection.js";
import type { Store } from "./store.js";

export const LOG_BYTES_MAX_DEFAULT = 16 * 1024 ** 2;
export const LOGS_BYTES_MAX_DEFAULT = 10 * 1024 ** 3;
/** Even an empty file takes up room, so without this their number would have no bound. */
const FILE_BYTES_MIN = 512;

/** Where a rollout's log is, or will be. An id is the user's text, so it is never part of a path. */
export function logPath(stateFolder: string, id: string, name: LogName): string {
  const digest = hash("sha256", id);
  return join(stateFolder, "logs", digest.slice(0, 2), `${digest.slice(2, 32)}.${name}`);
}

export function removeLogs(stateFolder: string, id: string): void {
  for (const name of LOG_NAMES) rmSync(logPath(stateFolder, id, name), { force: true });
}

/** The log files of a state folder, under one cap. The oldest go first, and failures' after all others. */
export class Logs {
  readonly #folders = new Set<string>();

  constructor(
    private readonly store: Store,
    private readonly bytesMax = LOGS_BYTES_MAX_DEFAULT,
  ) {}

  /** The log's path, with its folder made. */
  prepare(id: string, name: LogName): string {
    const path = logPath(this.store.folder, id, name);
    const folder = dirname(path);
    if (!this.#folders.has(folder)) mkdirSync(folder, { recursive: true });
    this.#folders.add(folder);
    return path;
  }

  /** Of the files that a rollout has, for one whose controller died before it could count them. */
  sizesOf(id: string): number[] {
    const paths = LOG_NAMES.map((name) => logPath(this.store.folder, id, name));
    return paths.flatMap((path) => statSync(path, { throwIfNoEntry: false })?.size ?? []);
  }

  /** Counts a finished rollout's files, given their sizes, and removes others to stay under the cap. */
  async keep(id: string, sizes: readonly number[], isFailed: boolean): Promise<void> {
    const { database, folder } = this.store;
    const bytes = sizes.reduce((sum, size) => sum + Math.max(size, FILE_BYTES_MIN), 0);
    if (bytes === 0) return;
    const add = (change: number): number =>
      database.get<{ bytes: number }>("UPDATE logs_total SET bytes = bytes + ? RETURNING bytes", change)
        ?.bytes ?? 0;
    await this.store.write(() => {
      database.run("INSERT INTO logs VALUES (?, unixepoch('subsec'), ?, ?)", Number(isFailed), id, bytes);
      for (let total = add(bytes); total > this.bytesMax; ) {
        const oldest = database.get<{ id: string; bytes: number }>(
          `DELETE FROM logs WHERE (is_failed, kept_at, id) =
             (SELECT is_failed, kept_at, id FROM logs ORDER BY is_failed, kept_at LIMIT 1)
           RETURNING id, bytes`,
        );
        if (!oldest) return;
        removeLogs(folder, oldest.id);
        total = add(-oldest.bytes);
      }
    });
  }
}

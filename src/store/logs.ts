import { hash } from "node:crypto";
import {
  appendFileSync,
  closeSync,
  existsSync,
  mkdirSync,
  openSync,
  readSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { LOG_NAMES, type LogName } from "../schemas/logs.js";
import type { Database } from "./database.js";
import { throwAway } from "./rubbish.js";

export const LOG_BYTES_MAX_DEFAULT = 16 * 1024 ** 2;
const LOGS_BYTES_MAX_DEFAULT = 10 * 1024 ** 3;
/** Even an empty file takes up room, so without this their number would have no bound. */
const FILE_BYTES_MIN = 512;

/** Where a rollout's log is, or will be. An id is the user's text, so it is never part of a path. */
export function logPath(stateFolder: string, id: string, name: LogName | "files"): string {
  const digest = hash("sha256", id);
  return join(stateFolder, "logs", digest.slice(0, 2), `${digest.slice(2, 32)}.${name}`);
}

const sizeOf = (path: string): number | undefined => statSync(path, { throwIfNoEntry: false })?.size;

/** Undefined if there is no such file. */
export const logSize = (stateFolder: string, id: string, name: LogName): number | undefined =>
  sizeOf(logPath(stateFolder, id, name));

/** Empty if there is nothing there. */
export function readLogBytes(
  stateFolder: string,
  id: string,
  name: LogName,
  offset: number,
  bytesMax: number,
): Buffer {
  const path = logPath(stateFolder, id, name);
  const bytes = Buffer.alloc(Math.max(0, Math.min(bytesMax, (sizeOf(path) ?? 0) - offset)));
  if (bytes.length === 0) return bytes;
  const file = openSync(path, "r");
  try {
    return bytes.subarray(0, readSync(file, bytes, 0, bytes.length, offset));
  } finally {
    closeSync(file);
  }
}

export function removeLogs(stateFolder: string, id: string): void {
  // Most are absent, and removing one of those costs an exception.
  const paths = LOG_NAMES.map((name) => logPath(stateFolder, id, name));
  for (const path of paths.filter(existsSync)) rmSync(path, { force: true });
  throwAway(logPath(stateFolder, id, "files"), join(stateFolder, "rubbish"));
}

/** The log files of a state folder, under one cap. The oldest go first, and failures' after all others. */
export class Logs {
  /** Stands for every log that has no text. */
  readonly emptyFile: string;
  readonly #folders = new Set<string>();
  /** Written by this process's rollouts that have not ended. */
  #runningBytes = 0;
  /** As of the last write. */
  #keptBytes: number | undefined;
  #isMakingRoom = false;

  constructor(
    private readonly store: { folder: string; database: Database },
    private readonly bytesMax = LOGS_BYTES_MAX_DEFAULT,
  ) {
    this.emptyFile = join(store.folder, "logs", "empty");
    mkdirSync(dirname(this.emptyFile), { recursive: true, mode: 0o700 });
    writeFileSync(this.emptyFile, "", { mode: 0o600 });
  }

  /** Another gateway may have used the id before, and a silent rollout would not overwrite that one's logs. */
  discardEarlier(id: string): void {
    if (this.#isCounted(id)) removeLogs(this.store.folder, id);
  }

  /** The log's path, with its folder made. */
  prepare(id: string, name: LogName | "files"): string {
    const path = logPath(this.store.folder, id, name);
    const folder = dirname(path);
    if (!this.#folders.has(folder)) mkdirSync(folder, { recursive: true, mode: 0o700 });
    this.#folders.add(folder);
    return path;
  }

  /** Of the files that a rollout has, for one whose controller died before it could count them. */
  sizesOf(id: string): number[] {
    return LOG_NAMES.flatMap((name) =>
      name === "packed" ? [] : (logSize(this.store.folder, id, name) ?? []),
    );
  }

  /** Adds what the file lacks of a part that a controller has sent. A part that would leave a gap is dropped. */
  receive(id: string, name: LogName, offset: number, bytes: Buffer): void {
    const path = this.prepare(id, name);
    const known = (sizeOf(path) ?? 0) - offset;
    if (known >= 0 && known < bytes.length) appendFileSync(path, bytes.subarray(known), { mode: 0o600 });
  }

  /** How many of these bytes a running rollout may write. Finished rollouts' logs make way for them. */
  take(bytes: number): number {
    const granted = Math.min(bytes, Math.max(0, this.bytesMax - this.#runningBytes));
    this.#runningBytes += granted;
    this.#keptBytes ??=
      this.store.database.get<{ bytes: number }>("SELECT bytes FROM logs_total")?.bytes ?? 0;
    if (this.#keptBytes > 0 && this.#keptBytes + this.#runningBytes > this.bytesMax && !this.#isMakingRoom) {
      this.#isMakingRoom = true;
      const done = (): void => {
        this.#isMakingRoom = false;
      };
      this.store.database.write(() => this.#add(0)).then(done, done);
    }
    return granted;
  }

  /** Counts a finished rollout's files, given their sizes and what it took, and stays under the cap. */
  async keep(id: string, sizes: readonly number[], isFailed: boolean, takenBytes = 0): Promise<void> {
    const { database } = this.store;
    this.#runningBytes -= takenBytes;
    const bytes = sizes.reduce((sum, size) => sum + Math.max(size, FILE_BYTES_MIN), 0);
    if (bytes === 0) return;
    await database.write(() => {
      // A controller that shares its gateway's folder has counted them already.
      if (this.#isCounted(id)) return;
      database.run("INSERT INTO logs VALUES (?, unixepoch('subsec'), ?, ?)", Number(isFailed), id, bytes);
      this.#add(bytes);
    });
  }

  #isCounted(id: string): boolean {
    return this.store.database.get("SELECT 1 FROM logs WHERE id = ?", id) !== undefined;
  }

  #add(bytes: number): void {
    const { database, folder } = this.store;
    const change = (by: number): number =>
      database.get<{ bytes: number }>("UPDATE logs_total SET bytes = bytes + ? RETURNING bytes", by)?.bytes ??
      0;
    for (this.#keptBytes = change(bytes); this.#keptBytes + this.#runningBytes > this.bytesMax; ) {
      const oldest = database.get<{ id: string; bytes: number }>(
        `DELETE FROM logs WHERE (is_failed, kept_at, id) =
           (SELECT is_failed, kept_at, id FROM logs ORDER BY is_failed, kept_at LIMIT 1)
         RETURNING id, bytes`,
      );
      if (!oldest) return;
      removeLogs(folder, oldest.id);
      this.#keptBytes = change(-oldest.bytes);
    }
  }
}

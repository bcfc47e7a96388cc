import { randomUUID } from "node:crypto";
import {
  closeSync,
  constants,
  ftruncateSync,
  lstatSync,
  opendirSync,
  openSync,
  readdirSync,
  unlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { attempt } from "../../scope/attempt.js";
import { isMarker, newMarkerIn } from "../../tree/markers.js";
import { spawn, spawnShell } from "../../tree/spawn.js";
import { type Archive, bounded } from "../archive.js";
import { removeFolder } from "../folders.js";
import { LiveTrees } from "../live-trees.js";
import { archiveOf, extract } from "../local-files.js";
import { readReward } from "../reward-file.js";
import type { Sandbox, Stage, StageRequest } from "../sandbox.js";

import { changesOnHost } from "./changes.js";

export const WORKDIR_NAME = "work";
export const COPIES_NAME = "copies";
const SMALL_FOLDER_BYTES_MAX = 4096;
const FIRST_STEM = "first";
/** The first stage's task. A spare folder keeps the file, since making and removing one costs more than rewriting it. */
export const FIRST_TASK_NAME = `${FIRST_STEM}.json`;

/** This machine as it is, with a folder for the work and for each stage's files. */
export class HostSandbox implements Sandbox {
  readonly workdir: string;
  /** The size of the first task's file, for as long as no stage has been in the folder, not even before a crash. */
  spareTaskBytes: number | undefined;
  readonly #trees = new LiveTrees();
  #setupTask: string | undefined;
  /** Kept for as long as nothing can change the work folder. */
  #emptyMode: number | undefined;

  constructor(private readonly root: string) {
    this.workdir = join(root, WORKDIR_NAME);
  }

  async enter({ role, task, inherited, added, readable = {}, mark }: StageRequest): Promise<Stage> {
    const { root, workdir } = this;
    // Setup's task has the hidden fields.
    if (role === "agent" && this.#setupTask !== undefined && this.#setupTask !== task.text)
      this.removeAllBut((name) => name === WORKDIR_NAME || name === COPIES_NAME || isMarker(name));
    if (role === "setup") this.#setupTask = task.text;
    const { spareTaskBytes } = this;
    const stem = join(root, spareTaskBytes === undefined ? randomUUID() : FIRST_STEM);
    this.spareTaskBytes = undefined;
    this.#emptyMode = undefined;
    const [taskFile, rewardFile] = [`${stem}.json`, `${stem}.reward`];
    overwrite(taskFile, `${task.oneLine().text}\n`, spareTaskBytes);
    const own: Record<string, string> = {
      REINS_WORKDIR: workdir,
      REINS_TASK_FILE: taskFile,
      REINS_REWARD_FILE: rewardFile,
    };
    for (const [name, file] of Object.entries(readable)) {
      own[name] = file.localPath ?? `${stem}.${name}`;
      if (!file.localPath) await extract(file, own[name]);
    }
    const changes = changesOnHost(workdir, () => this.modeIfEmpty() !== undefined);
    if (mark) await changes.mark(mark.entriesMax);
    return {
      ...this.#trees.track({
        spawn: (command, args, options) => spawn(command, args, { marker: newMarkerIn(root), ...options }),
        spawnShell: (script, options) => spawnShell(script, { marker: newMarkerIn(root), ...options }),
      }),
      env: Object.assign({}, inherited, added, own),
      taskFile,
      workdir,
      changes,
      home: join(root, "home"),
      startIn: (folder) => folder,
      readReward: async () => readReward(rewardFile),
    };
  }

  async put(path: string, files: Archive, { replaces = false } = {}): Promise<void> {
    this.#emptyMode = undefined;
    if (replaces) await removeFolder(path);
    await extract(files, path);
  }

  get(path: string, { exclude, bytesMax = Infinity }: Parameters<Sandbox["get"]>[1] = {}): Archive {
    return bounded(archiveOf(path, { exclude }), bytesMax);
  }

  stop(): Promise<void> {
    return this.#trees.kill("cancelled");
  }

  editWork(edit: (folder: string) => Promise<void>): Promise<void> {
    this.#emptyMode = undefined;
    return edit(this.workdir);
  }

  /** Of the work folder. */
  modeIfEmpty(): number | undefined {
    const mode = this.#emptyMode ?? attempt(() => modeIfEmpty(this.workdir));
    if (this.#trees.isEmpty) this.#emptyMode = mode;
    return mode;
  }

  /** It removes only files, and throws at a folder. */
  removeAllBut(stays: (name: string) => boolean): void {
    for (const name of readdirSync(this.root)) if (!stays(name)) unlinkSync(join(this.root, name));
  }
}

/** It is cut only afterwards, because ext4 sends a file that was emptied to the disk when it is closed. */
function overwrite(path: string, text: string, earlierBytes = 0): void {
  const file = openSync(path, constants.O_WRONLY | constants.O_CREAT);
  try {
    writeFileSync(file, text);
    const bytes = Buffer.byteLength(text);
    if (bytes < earlierBytes) ftruncateSync(file, bytes);
  } finally {
    closeSync(file);
  }
}

/** It reads few entries, however many there are. */
function modeIfEmpty(folder: string): number | undefined {
  const stats = lstatSync(folder);
  if (!stats.isDirectory()) return undefined;
  // A folder's size grows with its entries, where it has one. Listing a small folder is quicker than opening it.
  if (stats.size > 0 && stats.size <= SMALL_FOLDER_BYTES_MAX)
    return readdirSync(folder).length === 0 ? stats.mode : undefined;
  const entries = opendirSync(folder, { bufferSize: 1 });
  try {
    return entries.readSync() === null ? stats.mode : undefined;
  } finally {
    entries.closeSync();
  }
}

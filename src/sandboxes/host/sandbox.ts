import { randomUUID } from "node:crypto";
import { readdirSync, unlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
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

/** This machine as it is, with a folder for the work and for each stage's files. */
export class HostSandbox implements Sandbox {
  readonly workdir: string;
  readonly #trees = new LiveTrees();
  #setupTask: string | undefined;

  constructor(private readonly root: string) {
    this.workdir = join(root, WORKDIR_NAME);
  }

  async enter({ role, task, inherited, added, readable = {} }: StageRequest): Promise<Stage> {
    const { root, workdir } = this;
    // Setup's task has the hidden fields.
    if (role === "agent" && this.#setupTask !== undefined && this.#setupTask !== task.text)
      this.removeAllBut((name) => name === WORKDIR_NAME || name === COPIES_NAME || isMarker(name));
    if (role === "setup") this.#setupTask = task.text;
    const stem = join(root, randomUUID());
    const [taskFile, rewardFile] = [`${stem}.json`, `${stem}.reward`];
    writeFileSync(taskFile, `${task.oneLine().text}\n`, { flag: "wx" });
    const own: Record<string, string> = {
      REINS_WORKDIR: workdir,
      REINS_TASK_FILE: taskFile,
      REINS_REWARD_FILE: rewardFile,
    };
    for (const [name, file] of Object.entries(readable)) {
      own[name] = file.localPath ?? `${stem}.${name}`;
      if (!file.localPath) await extract(file, own[name]);
    }
    return {
      ...this.#trees.track({
        spawn: (command, args, options) => spawn(command, args, { marker: newMarkerIn(root), ...options }),
        spawnShell: (script, options) => spawnShell(script, { marker: newMarkerIn(root), ...options }),
      }),
      env: Object.assign({}, inherited, added, own),
      taskFile,
      workdir,
      changes: changesOnHost(workdir),
      home: join(root, "home"),
      startIn: (folder) => folder,
      readReward: async () => readReward(rewardFile),
    };
  }

  async put(path: string, files: Archive, { replaces = false } = {}): Promise<void> {
    if (replaces) await removeFolder(path);
    await extract(files, path);
  }

  get(path: string, { exclude, bytesMax = Infinity }: Parameters<Sandbox["get"]>[1] = {}): Archive {
    return bounded(archiveOf(path, { exclude }), bytesMax);
  }

  stop(): Promise<void> {
    return this.#trees.kill("cancelled");
  }

  /** It removes only files, and throws at a folder. */
  removeAllBut(stays: (name: string) => boolean): void {
    for (const name of readdirSync(this.root)) if (!stays(name)) unlinkSync(join(this.root, name));
  }
}

import { randomUUID } from "node:crypto";
import { lstatSync, mkdirSync, readdirSync, renameSync, rmSync, unlinkSync, writeFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { hasMarkers, isMarker, markersGone, newMarkerIn } from "../../tree/markers.js";
import { spawn, spawnShell } from "../../tree/spawn.js";
import type { Entry, Space, StageAccess } from "../place.js";
import { readReward } from "../reward-file.js";

/** Absolute, because the stages run in other folders than this process. */
export const TEMPORARY_FOLDER = resolve(tmpdir());
const WORKDIR_NAME = "work";
const COPIES_NAME = "copies";
const SPARE_MS = 100;

/**
 * Empty workspaces, each about to be removed unless the next rollout takes it under its own name. On a disk
 * that trims as it frees, removing a folder takes longer than all the rest of a short rollout.
 */
const spares = new Map<string, NodeJS.Timeout>();

// So that a run need not wait for its spares to expire.
process.once("exit", () => {
  for (const root of spares.keys()) {
    try {
      rmSync(root, { recursive: true });
    } catch {
      // An empty folder is not worth a wrong exit status.
    }
  }
});

/**
 * A rollout's space on the host. It is outside the state folder, which often lies in a repository that a
 * coding agent would take for its own.
 */
export class Workspace implements Space {
  readonly isSandbox = false;
  readonly isOverfull = false;
  readonly workdir: string;
  /** For copies of the work folder. */
  readonly copies: string;
  readonly #root: string;
  #workdirMode: number | undefined;
  #setupTask: string | undefined;

  /** Named by the claim's token, so that a later controller can find it. */
  constructor(token: string) {
    this.#root = join(TEMPORARY_FOLDER, `reins-${token}`);
    this.workdir = join(this.#root, WORKDIR_NAME);
    this.copies = join(this.#root, COPIES_NAME);
  }

  open(): void {
    const [spare] = spares;
    if (spare) {
      spares.delete(spare[0]);
      clearTimeout(spare[1]);
      renameSync(spare[0], this.#root);
    } else {
      mkdirSync(this.#root, { mode: 0o700 });
      mkdirSync(this.workdir);
    }
    this.#workdirMode = lstatSync(this.workdir).mode;
  }

  reopen(): void {}

  enter({ role, task, inherited, added, readable }: Entry): StageAccess {
    // Setup's task has the hidden fields.
    if (role === "agent" && this.#setupTask !== undefined && this.#setupTask !== task.text)
      this.#removeAllBut((name) => name === WORKDIR_NAME || name === COPIES_NAME || isMarker(name));
    if (role === "setup") this.#setupTask = task.text;
    const stem = join(this.#root, randomUUID());
    const [taskFile, rewardFile, home] = [`${stem}.json`, `${stem}.reward`, join(this.#root, "home")];
    writeFileSync(taskFile, `${task.oneLine().text}\n`, { flag: "wx" });
    const own = { REINS_WORKDIR: this.workdir, REINS_TASK_FILE: taskFile, REINS_REWARD_FILE: rewardFile };
    return {
      spawn: (command, args, options) =>
        spawn(command, args, { marker: newMarkerIn(this.#root), ...options }),
      spawnShell: (script, options) => spawnShell(script, { marker: newMarkerIn(this.#root), ...options }),
      env: Object.assign({}, inherited, added, readable, own),
      taskFile,
      workdir: this.workdir,
      home,
      startIn: (folder) => folder,
      editWork: (edit) => edit(this.workdir),
      readReward: () => readReward(rewardFile),
    };
  }

  showWork(): string {
    return this.workdir;
  }

  /** A path beside the work folder that no stage can know beforehand. */
  freshPath(extension: string): string {
    return join(this.#root, `${randomUUID()}.${extension}`);
  }

  isVacated(): Promise<boolean> {
    return markersGone(this.#root);
  }

  close(): void {}

  /** `isVacant` means that no process of the rollout can be left in it. */
  async remove(isVacant: boolean): Promise<void> {
    const root = this.#root;
    const remove = (): Promise<void> => rm(root, { recursive: true, force: true, maxRetries: 3 });
    // Removing a marker would tell the next controller that its tree is gone.
    if (!isVacant && hasMarkers(root)) return;
    if (!isVacant || !this.#makeAsNew()) return remove();
    const expire = (): void => {
      spares.delete(root);
      remove().catch(() => {});
    };
    spares.set(root, setTimeout(expire, SPARE_MS).unref());
  }

  #removeAllBut(stays: (name: string) => boolean): void {
    for (const name of readdirSync(this.#root)) if (!stays(name)) unlinkSync(join(this.#root, name));
  }

  #makeAsNew(): boolean {
    try {
      if (lstatSync(this.workdir).mode !== this.#workdirMode || readdirSync(this.workdir).length > 0)
        return false;
      this.#removeAllBut((name) => name === WORKDIR_NAME);
      return true;
    } catch {
      return false;
    }
  }
}

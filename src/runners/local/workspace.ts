import { randomUUID } from "node:crypto";
import { lstatSync, mkdirSync, readdirSync, renameSync, unlinkSync, writeFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { RawJson } from "../../rollout/raw-json.js";

const TEMPORARY_FOLDER = tmpdir();
const WORKDIR_NAME = "work";
const SPARE_MS = 100;

/**
 * Empty workspaces, each about to be removed unless the next rollout takes it under its own name. On a disk
 * that trims as it frees, removing a folder takes longer than all the rest of a short rollout.
 */
const spares = new Map<string, NodeJS.Timeout>();

/** What one stage is given: its task, and a place for its reward. */
export interface StageFiles {
  taskFile: string;
  rewardFile: string;
}

/**
 * One rollout's scratch space. It is outside the state folder, which often lies in a repository that a
 * coding agent would take for its own.
 */
export class Workspace {
  readonly workdir: string;
  readonly home: string;
  readonly #root: string;
  #workdirMode: number | undefined;

  /** Named by the claim's token, so that a later controller can find it. */
  constructor(token: string) {
    this.#root = join(TEMPORARY_FOLDER, `reins-${token}`);
    this.workdir = join(this.#root, WORKDIR_NAME);
    this.home = join(this.#root, "home");
  }

  create(): void {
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

  /** Fresh files under a name that no earlier stage could know, so an agent cannot forge its check's. */
  filesFor(task: RawJson): StageFiles {
    const stem = join(this.#root, randomUUID());
    writeFileSync(`${stem}.json`, `${task.oneLine().text}\n`, { flag: "wx" });
    return { taskFile: `${stem}.json`, rewardFile: `${stem}.reward` };
  }

  /** Removes everything but the work folder. */
  removeStageFiles(): void {
    for (const name of readdirSync(this.#root)) if (name !== WORKDIR_NAME) unlinkSync(join(this.#root, name));
  }

  /** `isVacant` means that no process of the rollout can be left in it. */
  async remove(isVacant: boolean): Promise<void> {
    const root = this.#root;
    const remove = (): Promise<void> => rm(root, { recursive: true, force: true, maxRetries: 3 });
    if (!isVacant || !this.#makeAsNew()) return remove();
    const expire = (): void => {
      spares.delete(root);
      remove().catch(() => {});
    };
    spares.set(root, setTimeout(expire, SPARE_MS));
  }

  #makeAsNew(): boolean {
    try {
      if (lstatSync(this.workdir).mode !== this.#workdirMode || readdirSync(this.workdir).length > 0)
        return false;
      this.removeStageFiles();
      return true;
    } catch {
      return false;
    }
  }
}

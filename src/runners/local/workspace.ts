import { randomUUID } from "node:crypto";
import { lstatSync, mkdirSync, readdirSync, renameSync, rmSync, unlinkSync, writeFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import type { RawJson } from "../../json/raw-json.js";
import { pause } from "../../scope/deadline.js";
import { hasMarkers, isMarker, newMarkerIn } from "../../tree/markers.js";
import { STUCK_AFTER_MS } from "../../tree/protocol.js";
import { spawn, spawnShell } from "../../tree/spawn.js";

/** Absolute, because the stages run in other folders than this process. */
export const TEMPORARY_FOLDER = resolve(tmpdir());
const WORKDIR_NAME = "work";
const COPIES_NAME = "copies";
const SPARE_MS = 100;
const VACATE_CHECK_MS = 20;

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
  /** For copies of the work folder. */
  readonly copies: string;
  readonly #root: string;
  #workdirMode: number | undefined;

  /** Named by the claim's token, so that a later controller can find it. */
  constructor(token: string) {
    this.#root = join(TEMPORARY_FOLDER, `reins-${token}`);
    this.workdir = join(this.#root, WORKDIR_NAME);
    this.home = join(this.#root, "home");
    this.copies = join(this.#root, COPIES_NAME);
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

  /** A path beside the work folder that no stage can know beforehand. */
  freshPath(extension: string): string {
    return join(this.#root, `${randomUUID()}.${extension}`);
  }

  /** Starts trees so that a later controller can tell whether they are gone. */
  readonly spawn: typeof spawn = (command, args, options) =>
    spawn(command, args, { marker: newMarkerIn(this.#root), ...options });
  readonly spawnShell: typeof spawnShell = (script, options) =>
    spawnShell(script, { marker: newMarkerIn(this.#root), ...options });

  /** Whether the keepers of an earlier controller confirm, soon, that its trees are empty. */
  async isVacated(): Promise<boolean> {
    for (let waitedMs = 0; hasMarkers(this.#root); waitedMs += VACATE_CHECK_MS) {
      if (waitedMs >= STUCK_AFTER_MS) return false;
      await pause(VACATE_CHECK_MS);
    }
    return true;
  }

  /** Removes the task and reward files. */
  removeStageFiles(): void {
    this.#removeAllBut((name) => name === WORKDIR_NAME || name === COPIES_NAME || isMarker(name));
  }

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

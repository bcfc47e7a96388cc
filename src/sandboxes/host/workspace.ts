import { randomUUID } from "node:crypto";
import { lstatSync, mkdirSync, renameSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { attempt } from "../../scope/attempt.js";
import { hasMarkers, markersGone } from "../../tree/markers.js";
import { removeFolder } from "../folders.js";
import type { Workspace } from "../sandbox.js";
import { COPIES_NAME, FIRST_TASK_NAME, HostSandbox, WORKDIR_NAME } from "./sandbox.js";

/** Absolute, because the stages run in other folders than this process. */
export const TEMPORARY_FOLDER = resolve(tmpdir());
const SPARE_MS = 100;

/**
 * Empty workspaces, each about to be removed unless the next rollout takes it under its own name. On a disk
 * that trims as it frees, removing a folder takes longer than all the rest of a short rollout.
 */
const spares = new Map<string, { expiry: NodeJS.Timeout; workdirMode: number; taskBytes: number }>();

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
 * A rollout's workspace on the host. It is outside the state folder, which often lies in a repository that a
 * coding agent would take for its own.
 */
export class HostWorkspace implements Workspace {
  readonly isOverfull = false;
  readonly sandbox: HostSandbox;
  readonly keptWork: string;
  readonly copies: string;
  readonly #root: string;
  #workdirMode: number | undefined;

  /** Named by the claim's token, so that a later controller can find it. */
  constructor(token: string) {
    this.#root = join(TEMPORARY_FOLDER, `reins-${token}`);
    this.sandbox = new HostSandbox(this.#root);
    this.keptWork = this.sandbox.workdir;
    this.copies = join(this.#root, COPIES_NAME);
  }

  open(): void {
    const [[root, spare] = []] = spares;
    if (root && spare) {
      spares.delete(root);
      clearTimeout(spare.expiry);
      renameSync(root, this.#root);
    } else {
      mkdirSync(this.#root, { mode: 0o700 });
      mkdirSync(this.sandbox.workdir);
    }
    this.#workdirMode = spare?.workdirMode ?? lstatSync(this.sandbox.workdir).mode;
    this.sandbox.spareTaskBytes = spare?.taskBytes ?? 0;
  }

  reopen(): void {}

  editWork(edit: (folder: string) => Promise<void>): Promise<void> {
    return this.sandbox.editWork(edit);
  }

  freshPath(extension: string): string {
    return join(this.#root, `${randomUUID()}.${extension}`);
  }

  isVacated(): Promise<boolean> {
    return markersGone(this.#root);
  }

  async close(): Promise<boolean> {
    await this.sandbox.stop();
    return false;
  }

  async remove(isVacant: boolean): Promise<void> {
    const root = this.#root;
    const remove = (): Promise<void> => removeFolder(root);
    // Removing a marker would tell the next controller that its tree is gone.
    if (!isVacant && hasMarkers(root)) return;
    const workdirMode = isVacant ? this.sandbox.modeIfEmpty() : undefined;
    if (workdirMode === undefined || workdirMode !== this.#workdirMode) return remove();
    const taskBytes = attempt(() => this.#clearStageFiles());
    if (taskBytes === undefined) return remove();
    const expire = (): void => {
      spares.delete(root);
      remove().catch(() => {});
    };
    spares.set(root, { expiry: setTimeout(expire, SPARE_MS).unref(), workdirMode, taskBytes });
  }

  /** Returns the size of the task file that it leaves to be overwritten. */
  #clearStageFiles(): number {
    const task = lstatSync(`${this.#root}/${FIRST_TASK_NAME}`, { throwIfNoEntry: false });
    // A stage may have moved a link into its place, given it another name, or changed its mode.
    const keepsTask = task?.isFile() === true && task.nlink === 1 && (task.mode & 0o600) === 0o600;
    this.sandbox.removeAllBut((name) => name === WORKDIR_NAME || (name === FIRST_TASK_NAME && keepsTask));
    return keepsTask ? task.size : 0;
  }
}

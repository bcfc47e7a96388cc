import { randomUUID } from "node:crypto";
import { lstatSync, mkdirSync, renameSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { hasMarkers, markersGone } from "../../tree/markers.js";
import { removeFolder } from "../folders.js";
import type { Workspace } from "../sandbox.js";
import { isEmptyFolder } from "./changes.js";
import { COPIES_NAME, FIRST_TASK_NAME, HostSandbox, WORKDIR_NAME } from "./sandbox.js";

/** Absolute, because the stages run in other folders than this process. */
export const TEMPORARY_FOLDER = resolve(tmpdir());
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
    const [spare] = spares;
    if (spare) {
      spares.delete(spare[0]);
      clearTimeout(spare[1]);
      renameSync(spare[0], this.#root);
    } else {
      mkdirSync(this.#root, { mode: 0o700 });
      mkdirSync(this.sandbox.workdir);
    }
    this.#workdirMode = lstatSync(this.sandbox.workdir).mode;
    this.sandbox.isAsNew = true;
  }

  reopen(): void {}

  editWork(edit: (folder: string) => Promise<void>): Promise<void> {
    return edit(this.sandbox.workdir);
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
    if (!isVacant || !this.#makeAsNew()) return remove();
    const expire = (): void => {
      spares.delete(root);
      remove().catch(() => {});
    };
    spares.set(root, setTimeout(expire, SPARE_MS).unref());
  }

  #makeAsNew(): boolean {
    try {
      const { workdir } = this.sandbox;
      const { mode, size } = lstatSync(workdir);
      if (mode !== this.#workdirMode || !isEmptyFolder(workdir, size)) return false;
      this.sandbox.removeAllBut(
        (name) => name === WORKDIR_NAME || (name === FIRST_TASK_NAME && canOverwrite(join(this.#root, name))),
      );
      return true;
    } catch {
      return false;
    }
  }
}

/** A stage may have moved a link into its place, given it another name, or changed its mode. */
function canOverwrite(path: string): boolean {
  const stats = lstatSync(path);
  return stats.isFile() && stats.nlink === 1 && (stats.mode & 0o600) === 0o600;
}

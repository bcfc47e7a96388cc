import { randomUUID } from "node:crypto";
import { mkdirSync, readFileSync, rmdirSync, statSync, unlinkSync, writeFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { RawJson } from "../../rollout/raw-json.js";

const REWARD_BYTES_MAX = 1024;
const DECIMAL = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i;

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
  readonly #root: string;
  readonly #taskFiles: string[] = [];

  /** Named by the claim's token, so that a later controller can find it. */
  constructor(token: string) {
    this.#root = join(tmpdir(), `reins-${token}`);
    this.workdir = join(this.#root, "work");
  }

  create(): void {
    mkdirSync(this.#root, { mode: 0o700 });
    mkdirSync(this.workdir);
  }

  /** Fresh files under a name that no earlier stage could know, so an agent cannot forge its check's. */
  filesFor(task: RawJson): StageFiles {
    const stem = join(this.#root, randomUUID());
    const taskFile = `${stem}.json`;
    writeFileSync(taskFile, `${task.oneLine().text}\n`, { flag: "wx" });
    this.#taskFiles.push(taskFile);
    return { taskFile, rewardFile: `${stem}.reward` };
  }

  removeTaskFiles(): void {
    for (const file of this.#taskFiles.splice(0)) {
      if (statSync(file, { throwIfNoEntry: false })) unlinkSync(file);
    }
  }

  async remove(): Promise<void> {
    try {
      // Most rollouts leave it empty, and walking it costs more than a short rollout does.
      rmdirSync(this.workdir);
      this.removeTaskFiles();
      rmdirSync(this.#root);
    } catch {
      await rm(this.#root, { recursive: true, force: true, maxRetries: 3 });
    }
  }
}

/** Null if nothing was written. Throws if what was written is not one finite number. */
export function readReward(file: string): number | null {
  const stats = statSync(file, { throwIfNoEntry: false });
  if (!stats) return null;
  // Reading a named pipe would never end.
  const isReadable = stats.isFile() && stats.size <= REWARD_BYTES_MAX;
  if (!isReadable) throw new Error("its reward file is not a small file of text");
  const text = readFileSync(file, "utf8").trim();
  if (text === "") return null;
  if (DECIMAL.test(text) && Number.isFinite(Number(text))) return Number(text);
  throw new Error(
    `its reward file holds ${JSON.stringify(text.slice(0, 40))}, which is not a number such as 0.5`,
  );
}

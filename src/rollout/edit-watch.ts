// A recipe's digest stands for its files as they were read. Scripts are run from the disk, where they can be edited.
import { statSync } from "node:fs";
import { attempt } from "../scope/attempt.js";

/** Often enough to see an edit that is undone before the rollout ends. */
const LOOK_EVERY_MS = 100;
const LOOK_MS_PER_FILE = 2;

/** Finds out whether some files were ever different while a rollout ran. */
export class EditWatch {
  /** Each running rollout's place for the first edit that is seen. */
  readonly #running = new Set<{ edited?: string }>();
  #stamps: string | undefined;
  #edited: Promise<string | undefined> = Promise.resolve(undefined);
  #timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly paths: readonly string[],
    /** Reads the files, and names one whose content is not what it was. */
    private readonly findEdited: () => Promise<string | undefined>,
  ) {}

  /** Does the work unless a file is edited already. Names the file if one was edited before the work ended. */
  async during(work: () => Promise<void>): Promise<string | undefined> {
    const rollout: { edited?: string } = {};
    this.#running.add(rollout);
    const everyMs = Math.max(LOOK_EVERY_MS, this.paths.length * LOOK_MS_PER_FILE);
    this.#timer ??= setInterval(() => void this.#look(), everyMs).unref();
    try {
      await this.#look();
      if (rollout.edited === undefined) await work().finally(() => this.#look());
    } catch (error) {
      if (rollout.edited === undefined) throw error;
    } finally {
      this.#running.delete(rollout);
      if (this.#running.size === 0) {
        clearInterval(this.#timer);
        this.#timer = undefined;
      }
    }
    return rollout.edited;
  }

  async #look(): Promise<void> {
    const stamps = this.paths.map(stampOf).join();
    if (stamps !== this.#stamps) this.#edited = this.findEdited();
    this.#stamps = stamps;
    const edited = await this.#edited;
    if (edited !== undefined) for (const rollout of this.#running) rollout.edited ??= edited;
  }
}

function stampOf(path: string): string {
  const stats = attempt(() => statSync(path));
  return stats ? `${stats.ino} ${stats.size} ${stats.mtimeMs} ${stats.ctimeMs}` : "";
}

import { existsSync, readdirSync, statSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { BadInputError } from "../errors/bad-input.js";
import type { Recipe } from "../recipe/recipe.js";
import { messageOf } from "../scope/message.js";
import { digestOf } from "./folder-digest.js";
import type { FolderFormat, FolderTask, Means } from "./folder-task.js";

/** Each format is known by a file in a task's folder, and is loaded only when it is used. */
const FORMATS: Record<string, () => Promise<FolderFormat>> = {
  "task.toml": () => import("./harbor/index.js"),
};

export interface TaskFolders {
  tasks: Map<string, FolderTask & { digest: string }>;
  /** Why each of the others cannot be run. */
  refused: Map<string, string>;
}

const MARKERS = Object.keys(FORMATS).join(" or ");
const formatOf = (folder: string): (() => Promise<FolderFormat>) | undefined =>
  Object.entries(FORMATS).find(([marker]) => existsSync(join(folder, marker)))?.[1];
const isTask = (folder: string): boolean => formatOf(folder) !== undefined;

/** One task's folder, or a folder of them, in name order. With `means`, the tasks are to be run here. */
export async function readTaskFolders(path: string, recipe: Recipe, means?: Means): Promise<TaskFolders> {
  const root = resolve(path);
  if (!statSync(root, { throwIfNoEntry: false })?.isDirectory())
    throw new BadInputError(`${path} is not a folder of tasks. Nothing was run.`);
  const inner = (folder: string): string[] =>
    readdirSync(folder)
      .sort()
      .map((name) => join(folder, name));
  // A task that has lost its marker must not go missing without a word.
  const folders = isTask(root)
    ? [root]
    : inner(root).filter((it) => isTask(it) || existsSync(join(it, "instruction.md")));
  if (folders.length === 0) {
    const deeper = inner(root).find(
      (it) => statSync(it, { throwIfNoEntry: false })?.isDirectory() && inner(it).some(isTask),
    );
    const hint = deeper ? ` Try ${join(path, basename(deeper))}.` : "";
    throw new BadInputError(
      `${path} is a folder, but neither it nor any folder in it has a ${MARKERS}.${hint} Nothing was run.`,
    );
  }
  const found: TaskFolders = { tasks: new Map(), refused: new Map() };
  for (const folder of folders) {
    try {
      const format = await formatOf(folder)?.();
      if (!format) throw new Error(`it has no ${MARKERS}`);
      const task = await format.readTask(folder, recipe, means);
      if (means) task.requireRunnable?.(means);
      found.tasks.set(basename(folder), { ...task, digest: await digestOf(task.files) });
    } catch (error) {
      found.refused.set(basename(folder), messageOf(error));
    }
  }
  return found;
}

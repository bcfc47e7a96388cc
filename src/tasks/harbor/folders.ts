import { existsSync, readdirSync, statSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { BadInputError } from "../../errors/bad-input.js";
import { RawJson } from "../../json/raw-json.js";
import { messageOf } from "../../scope/message.js";
import type { HarborTask } from "./harbor-task.js";
import { readHarborTask } from "./task.js";

export interface TaskFolders {
  tasks: Map<string, HarborTask>;
  /** Why each of the others cannot be run. */
  refused: Map<string, string>;
}

const isTask = (folder: string): boolean => existsSync(join(folder, "task.toml"));

/** One task's folder, or a folder of them, in name order. */
export async function readTaskFolders(path: string, hasOtherImage = false): Promise<TaskFolders> {
  const root = resolve(path);
  if (!statSync(root, { throwIfNoEntry: false })?.isDirectory())
    throw new BadInputError(`${path} is not a folder of tasks. Nothing was run.`);
  const inner = (folder: string): string[] =>
    readdirSync(folder)
      .sort()
      .map((name) => join(folder, name));
  // One that has lost its task.toml must not go missing without a word.
  const folders = isTask(root)
    ? [root]
    : inner(root).filter((it) => isTask(it) || existsSync(join(it, "instruction.md")));
  if (folders.length === 0) {
    const deeper = inner(root).find(
      (it) => statSync(it, { throwIfNoEntry: false })?.isDirectory() && inner(it).some(isTask),
    );
    const hint = deeper ? ` Try ${join(path, basename(deeper))}.` : "";
    throw new BadInputError(
      `${path} is a folder, but neither it nor any folder in it has a task.toml.${hint} Nothing was run.`,
    );
  }
  const found: TaskFolders = { tasks: new Map(), refused: new Map() };
  for (const folder of folders) {
    await readHarborTask(folder, hasOtherImage).then(
      (task) => found.tasks.set(task.name, task),
      (error) => found.refused.set(basename(folder), messageOf(error)),
    );
  }
  return found;
}

/** What the run, the agent and the row know of a task. */
export function inputOf({ name, steps, metadata }: HarborTask): RawJson {
  const exact = (value: unknown): unknown => {
    if (typeof value === "bigint") return new RawJson(String(value));
    if (value instanceof Date) return value.toISOString();
    if (typeof value !== "object" || value === null) return value;
    return Array.isArray(value)
      ? value.map(exact)
      : new Map(Object.entries(value).map(([key, it]) => [key, exact(it)]));
  };
  return RawJson.of({ name, instruction: steps[0]?.instruction, metadata: exact(metadata) });
}

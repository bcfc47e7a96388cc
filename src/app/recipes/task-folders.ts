// A recipe whose tasks are folders, such as Harbor's.
import { statSync } from "node:fs";
import { resolve } from "node:path";
import { BadInputError } from "../../errors/bad-input.js";
import type { RawJson } from "../../json/raw-json.js";
import { type Description, shortDigest } from "../../recipe/description.js";
import { flagOf } from "../../recipe/option.js";
import { folderOf, type Recipe } from "../../recipe/recipe.js";
import { EditWatch } from "../../rollout/edit-watch.js";
import type { Plan } from "../../rollout/plan.js";
import type { TaskImages } from "../../sandboxes/images/task-images.js";
import type { Environment } from "../../sandboxes/variables.js";
import { digestOf } from "../../tasks/folder-digest.js";
import type { CompileSettings } from "../../tasks/folder-task.js";
import type { TaskFolders } from "../../tasks/folders.js";
import { isGitUrl } from "../../tasks/git-folder.js";
import { counted } from "../../wording/figures.js";
import { type RecipeBlueprint, withImageOf } from "./sandbox.js";

const NAMED_MAX = 20;

export const isFolder = (tasks: unknown): tasks is string =>
  typeof tasks === "string" &&
  tasks !== "-" &&
  (isGitUrl(tasks) || statSync(tasks, { throwIfNoEntry: false })?.isDirectory() === true);

/** Among a recipe's files, by which a resume and a controller know that they have the same task. */
export const digestEntriesOf = ({ tasks }: TaskFolders): [string, string][] =>
  Array.from(tasks, ([name, { digest }]) => [`${name}/`, digest]);

/** Throws unless the controllers' recipe has the same folders. */
export function requireSameFolders(folders: TaskFolders, theirs: Description | undefined): void {
  if (!theirs)
    throw new BadInputError(
      "No controller offers that recipe yet, so the tasks cannot be matched with its own. Nothing was run.",
    );
  const differing = digestEntriesOf(folders).flatMap(([entry, digest]) =>
    theirs.files[entry] === shortDigest(digest) ? [] : entry,
  );
  if (differing.length === 0) return;
  throw new BadInputError(
    `The controllers lack ${differing.slice(0, NAMED_MAX).join(", ")}, or have another version. Give each a copy, and its recipe \`task_folders: FOLDER\`. Nothing was run.`,
  );
}

/** Throws for the tasks that cannot be run, unless those are to be left out or were not chosen anyway. */
export function inputsOf(
  { tasks, refused }: TaskFolders,
  {
    skip_unsupported,
    where = [],
  }: { skip_unsupported?: boolean; where?: readonly (readonly [string, string])[] },
  { onNotice, onLeftOut }: { onNotice(message: string): void; onLeftOut?(name: string, why: string): void },
): RawJson[] {
  const names = where.flatMap(([field, value]) => (/^(input\.)?name$/.test(field) ? value : []));
  const chosen = [...refused].filter(([name]) => names.length === 0 || names.includes(name));
  const lines = chosen.map(([name, why]) => `${name}: ${why}`);
  if (lines.length > 0 && (!skip_unsupported || tasks.size === 0)) {
    const list = lines.map((line) => `  ${line}\n`).join("");
    const hint = tasks.size > 0 ? " To run the others, add --skip-unsupported." : "";
    throw new BadInputError(
      `${counted(lines.length, "task")} cannot be run:\n${list}Nothing was run.${hint}`,
    );
  }
  for (const [name, why] of chosen)
    onLeftOut ? onLeftOut(name, why) : onNotice(`Leaving out ${name}: ${why}`);
  return Array.from(tasks.values(), ({ input }) => input);
}

export function withFolders(recipe: Recipe): Recipe {
  const {
    task_folders,
    acp,
    profile,
    prompt = acp || profile !== undefined ? "{{instruction}}" : undefined,
  } = recipe;
  if (task_folders === undefined) return recipe;
  const clash = (["check", "solution", "agent_class"] as const).find((key) => recipe[key] !== undefined);
  if (clash)
    throw new BadInputError(
      `${flagOf(clash)} is for a task file. A Harbor task has its own tests and solution, and its agent is a command.`,
    );
  if (recipe.sandbox === false)
    throw new BadInputError("A Harbor task runs in its own image, so --no-sandbox cannot be used.");
  return { ...recipe, prompt, task_folders: resolve(folderOf(recipe, "task_folders"), task_folders) };
}

/** Turns a rollout's plain plan into the plan of its task's folder. */
export function compilerOf(
  { tasks }: TaskFolders,
  recipe: Recipe,
  blueprint: RecipeBlueprint,
): (plain: Plan, inherited: Environment) => Plan {
  const watches = new Map<string, EditWatch>();
  return (plain, inherited) => {
    const name = plain.scriptView.task.get("name")?.asText() ?? "";
    const task = tasks.get(name);
    if (!task)
      throw new Error(
        `${recipe.task_folders} has no task ${JSON.stringify(name.slice(0, 200))} that can be run`,
      );
    const findEdited = async (): Promise<string | undefined> =>
      (await digestOf(task.files).catch(() => {})) === task.digest ? undefined : `a file of the task ${name}`;
    const watch =
      watches.get(name) ??
      new EditWatch(
        task.files.map(([, path]) => path),
        findEdited,
      );
    watches.set(name, watch);
    const editWatches = [...(plain.editWatches ?? []), watch];
    const settingsOn = (own: RecipeBlueprint): CompileSettings => ({
      ...{ recipe, inherited, blueprint: own, images: own.images as TaskImages },
      givenImage: async (signal) => (await withImageOf(own, plain.scriptView.task, signal)).image,
      withSudo: () => own.withSudo().then((other) => other && settingsOn(other)),
    });
    return task.compile({ ...plain, editWatches }, settingsOn(blueprint));
  };
}

// A recipe whose tasks are Harbor's folders.
import { statSync } from "node:fs";
import { resolve } from "node:path";
import { BadInputError } from "../../errors/bad-input.js";
import type { RawJson } from "../../json/raw-json.js";
import { type Description, folderOf, type Recipe } from "../../recipe/recipe.js";
import { EditWatch } from "../../rollout/edit-watch.js";
import type { Plan } from "../../rollout/plan.js";
import type { Blueprint } from "../../sandboxes/blueprint.js";
import { inheritedEnvironment } from "../../sandboxes/variables.js";
import { messageOf } from "../../scope/message.js";
import type { TaskFolders } from "../../tasks/harbor/folders.js";
import { expanded, type HarborTask } from "../../tasks/harbor/harbor-task.js";
import { counted } from "../../wording/wording.js";
import { shortDigest } from "./describe.js";
import type { SandboxContext } from "./sandbox.js";

const NAMED_MAX = 20;

export const isFolder = (tasks: unknown): tasks is string =>
  typeof tasks === "string" &&
  tasks !== "-" &&
  statSync(tasks, { throwIfNoEntry: false })?.isDirectory() === true;

/** Loaded only when it is used. With a recipe, a task that could not be run by it here is refused too. */
export async function readFolders(path: string, recipe: Recipe, isRunHere = true): Promise<TaskFolders> {
  const folders = await (await import("../../tasks/harbor/folders.js")).readTaskFolders(
    path,
    recipe.image !== undefined,
  );
  const host = inheritedEnvironment([], "script");
  for (const task of isRunHere ? folders.tasks.values() : []) {
    try {
      const phases = task.steps.flatMap(({ verifier }) => [verifier.env, verifier.environment?.env ?? {}]);
      for (const variables of [task.environment.env, ...phases, recipe.oracle ? task.solutionEnv : {}])
        expanded(variables, host);
      if (recipe.oracle && task.steps.some(({ solution }) => !solution.has("solve.sh")))
        throw new Error("it has no solution/solve.sh");
    } catch (error) {
      folders.refused.set(task.name, messageOf(error));
      folders.tasks.delete(task.name);
    }
  }
  return folders;
}

/** Among a recipe's files, by which a resume and a controller know that they have the same task. */
export const digestEntryOf = ({ name, digest }: HarborTask): [string, string] => [`${name}/`, digest];

/** Throws unless the controllers' recipe has the same folders. */
export function requireSameFolders(folders: TaskFolders, theirs: Description | undefined): void {
  if (!theirs)
    throw new BadInputError(
      "No controller offers that recipe yet, so the tasks cannot be matched with its own. Nothing was run.",
    );
  const differing = Array.from(folders.tasks.values(), digestEntryOf).flatMap(([entry, digest]) =>
    theirs.files[entry] === shortDigest(digest) ? [] : entry,
  );
  if (differing.length === 0) return;
  throw new BadInputError(
    `The controllers lack ${differing.slice(0, NAMED_MAX).join(", ")}, or have another version. Give each a copy, and its recipe \`task_folders: FOLDER\`. Nothing was run.`,
  );
}

/** Throws for the tasks that cannot be run, unless those are to be left out or were not chosen anyway. */
export async function inputsOf(
  { tasks, refused }: TaskFolders,
  {
    skip_unsupported,
    where = [],
  }: { skip_unsupported?: boolean; where?: readonly (readonly [string, string])[] },
  onNotice: (message: string) => void,
): Promise<RawJson[]> {
  const names = where.flatMap(([field, value]) => (/^(input\.)?name$/.test(field) ? value : []));
  const lines = [...refused]
    .filter(([name]) => names.length === 0 || names.includes(name))
    .map(([name, why]) => `${name}: ${why}`);
  if (lines.length > 0 && (!skip_unsupported || tasks.size === 0)) {
    const list = lines.map((line) => `  ${line}\n`).join("");
    const hint = tasks.size > 0 ? " To run the others, add --skip-unsupported." : "";
    throw new BadInputError(
      `${counted(lines.length, "task")} cannot be run:\n${list}Nothing was run.${hint}`,
    );
  }
  for (const line of lines) onNotice(`Leaving out ${line}`);
  return Array.from(tasks.values(), (await import("../../tasks/harbor/folders.js")).inputOf);
}

export function withFolders(recipe: Recipe): Recipe {
  const { task_folders, acp, prompt = acp ? "{{instruction}}" : undefined } = recipe;
  if (task_folders === undefined) return recipe;
  const clash = (["check", "solution", "agent_class"] as const).find((key) => recipe[key] !== undefined);
  if (clash)
    throw new BadInputError(
      `--${clash.replace("_", "-")} is for a task file. A Harbor task has its own tests and solution, and its agent is a command.`,
    );
  if (recipe.sandbox === false)
    throw new BadInputError("A Harbor task runs in its own image, so --no-sandbox cannot be used.");
  return { ...recipe, prompt, task_folders: resolve(folderOf(recipe, "task_folders"), task_folders) };
}

export async function trialsOf(
  { tasks }: TaskFolders,
  recipe: Recipe,
  blueprint: Blueprint,
  { onNotice = () => {} }: SandboxContext,
): Promise<(plan: Plan) => Plan> {
  const { trialPlan } = await import("../../tasks/harbor/trial/trial.js");
  const { TaskImages } = await import("../../tasks/harbor/trial/images.js");
  const images = new TaskImages(blueprint.engine, onNotice);
  const { digestOf } = await import("../../tasks/harbor/files.js");
  const watchOf = ({ name, digest, files }: HarborTask): EditWatch =>
    new EditWatch(
      files.map(([, path]) => path),
      async () =>
        (await digestOf(files).catch(() => {})) === digest ? undefined : `a file of the task ${name}`,
    );
  const watches = new Map(Array.from(tasks, ([name, task]) => [name, watchOf(task)]));
  return (plan) => {
    const name = (plan.scriptView ?? plan.agentView).task.get("name")?.asText() ?? "";
    const task = tasks.get(name);
    const watch = watches.get(name);
    if (!task || !watch)
      throw new Error(
        `${recipe.task_folders} has no task ${JSON.stringify(name.slice(0, 200))} that can be run`,
      );
    return trialPlan({ ...plan, editWatches: [...(plan.editWatches ?? []), watch] }, task, {
      recipe,
      blueprint,
      images,
    });
  };
}

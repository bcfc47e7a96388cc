// From a recipe to the blueprint of its sandboxes.
import { fstatSync } from "node:fs";
import { resolve } from "node:path";
import type { Profile } from "../../agents/profiles/profile.js";
import type { RawJson } from "../../json/raw-json.js";
import { folderOf, type Recipe, SCRIPT_NAMES } from "../../recipe/recipe.js";
import { isEngineFile, type SandboxSettings } from "../../recipe/sandbox-settings.js";
import { type Blueprint, drawBlueprint } from "../../sandboxes/blueprint.js";
import { type Command, repositoriesAbove } from "../../sandboxes/command-files.js";
import { imageSourceOf } from "../../sandboxes/images/provide.js";
import { type TaskImage, TaskImages } from "../../sandboxes/images/task-images.js";
import { engineForSudo, lacksSudo } from "../../sandboxes/set-id.js";
import { moduleCommandOf, scriptFilesOf } from "./script-files.js";
import { imageOfTask, namesTaskImages } from "./task-image.js";

/** What a recipe's sandboxes must not show, and where to tell of slow work. */
export interface SandboxContext {
  /** Files with the tasks' answers. */
  answers?: readonly string[];
  /** Where results and other rollouts are kept. */
  records?: readonly string[];
  onNotice?(message: string): void;
}

export interface RecipeBlueprint extends Blueprint {
  /** Present if the tasks bring images. */
  images?: TaskImages;
  /** Present if a field of each task names its image. */
  imageOf?(task: RawJson): TaskImage;
  /** The same on an engine where sudo works, if one can be had. */
  withSudo(): Promise<RecipeBlueprint | undefined>;
}

export async function blueprintOfTask(
  blueprint: RecipeBlueprint,
  task: RawJson,
  signal?: AbortSignal,
): Promise<Blueprint> {
  const own = await withImageOf(blueprint, task, signal);
  const other = blueprint.imageOf && own.image && lacksSudo(own.image) && (await blueprint.withSudo());
  return other ? withImageOf(other, task, signal) : own;
}

export async function withImageOf(
  blueprint: RecipeBlueprint,
  task: RawJson,
  signal?: AbortSignal,
): Promise<Blueprint> {
  const { images, imageOf } = blueprint;
  return images && imageOf ? { ...blueprint, image: await images.get(imageOf(task), signal) } : blueprint;
}

export function commandIn(command: string | readonly string[], folder: string): Command {
  const { started, imported, contents } = scriptFilesOf(command, folder);
  return { folder, started, imported, code: Array.from(contents.keys(), (path) => resolve(folder, path)) };
}

/** For a class that a trainer's rollout names, whose module is in this process's folder. */
export const withAgentClass = (blueprint: RecipeBlueprint, classPath: string): RecipeBlueprint => ({
  ...blueprint,
  access: blueprint.accessFor(commandIn(moduleCommandOf(classPath), process.cwd())),
});

/** `command` is what starts the agent. */
export async function blueprintFor(
  recipe: Recipe,
  given: SandboxSettings,
  command: readonly string[],
  context: SandboxContext,
  profile?: Profile,
): Promise<RecipeBlueprint> {
  const { agent_class, task_folders, memory, check_memory = memory, max_processes } = recipe;
  const { answers = [], records = [], onNotice } = context;
  const paths = (key: "mount" | "hide_path"): string[] | undefined =>
    given[key]?.map((path) => resolve(folderOf(recipe, key), path));
  const [template, image] = namesTaskImages(given.image) ? [given.image] : [undefined, given.image];
  const source = image === undefined ? undefined : imageSourceOf(image, folderOf(recipe, "image"));
  const folder = folderOf(recipe, agent_class ? "agent_class" : "command");
  // The shell may have opened the tasks and the results.
  const opened = (fd: number): string[] =>
    process.platform === "linux" && fstatSync(fd).isFile() ? [`/proc/self/fd/${fd}`] : [];
  const request = {
    settings: {
      ...{ ...given, image, mount: paths("mount"), hide_path: paths("hide_path") },
      engine: isEngineFile(given.engine) ? resolve(folderOf(recipe, "engine"), given.engine) : given.engine,
      pod_template: given.pod_template && resolve(folderOf(recipe, "pod_template"), given.pod_template),
    },
    imageSource: source,
    ...commandIn(agent_class ? moduleCommandOf(agent_class) : command, folder),
    command,
    companions: profile?.mcp_servers?.flatMap((server) =>
      "command" in server ? [[server.command, ...server.args]] : [],
    ),
    isTrusted: recipe.oracle && task_folders === undefined,
    scripts: [...SCRIPT_NAMES, "solution" as const].flatMap((name) => {
      const text = recipe[name];
      const isGrader = name === "check" || name === "solution";
      return text ? { text, isGrader, ...commandIn(text, folderOf(recipe, name)) } : [];
    }),
    // A repository holds a copy of each of its files.
    answers: [
      ...answers,
      ...opened(0),
      ...((recipe.hide ?? recipe.hide_path) ? [resolve(folder, ".git")] : []),
      ...(recipe.hide ? answers.flatMap((path) => repositoriesAbove(resolve(path))) : []),
    ],
    records: [...records, ...opened(1), ...opened(2), ...(task_folders === undefined ? [] : [task_folders])],
    // The check is in the same sandbox, and may run beside what the agent left.
    limits: {
      memoryBytes: memory,
      memoryBytesMax: memory && check_memory && memory + check_memory,
      processesMax: max_processes,
    },
    hasTaskImages: (task_folders ?? template) !== undefined,
  };
  const watcher = { onProgress: onNotice, bytesMax: given.max_images || undefined };
  const blueprint = await drawBlueprint(request, watcher);
  let withSudo: Promise<RecipeBlueprint | undefined> | undefined;
  return {
    ...blueprint,
    withSudo() {
      withSudo ??= engineForSudo(given.engine).then(
        (engine) => engine && blueprintFor(recipe, { ...given, engine }, command, context, profile),
      );
      return withSudo;
    },
    images: request.hasTaskImages ? new TaskImages(blueprint.engine, watcher) : undefined,
    imageOf:
      template === undefined ? undefined : (task) => imageOfTask(template, folderOf(recipe, "image"), task),
  };
}

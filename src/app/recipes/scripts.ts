// The scripts that a recipe runs, which are part of its description.
import { readFileSync } from "node:fs";
import { basename, isAbsolute, resolve } from "node:path";
import type { Profile } from "../../agents/profiles/profile.js";
import { BadInputError } from "../../errors/bad-input.js";
import { byName, type Description, shortDigest } from "../../recipe/description.js";
import { describeOptions } from "../../recipe/option.js";
import { folderOf, RECIPE_OPTIONS, type Recipe, SCRIPT_NAMES } from "../../recipe/recipe.js";
import type { SandboxSettings } from "../../recipe/sandbox-settings.js";
import { EditWatch } from "../../rollout/edit-watch.js";
import { attempt } from "../../scope/attempt.js";
import { moduleCommandOf, type ScriptFiles, scriptFilesOf } from "./script-files.js";

function stagesOf(recipe: Recipe): [key: keyof Recipe, text: string, files: ScriptFiles][] {
  const stages = (["command", ...SCRIPT_NAMES] as const).flatMap(
    (key): [keyof Recipe, string, ScriptFiles][] => {
      const command = recipe[key];
      return command ? [[key, String(command), scriptFilesOf(command, folderOf(recipe, key))]] : [];
    },
  );
  if (recipe.agent_class)
    stages.push([
      "agent_class",
      "",
      scriptFilesOf(moduleCommandOf(recipe.agent_class), folderOf(recipe, "agent_class")),
    ]);
  return stages;
}

/** The scripts that a recipe runs. Throws if one is missing, and nothing in the recipe could make it. */
export function scriptsOf(recipe: Recipe, stages = stagesOf(recipe)): Map<string, Buffer> {
  const written = stages.flatMap(([, , files]) => files.written);
  for (const [key, , { missing }] of stages) {
    const earlier = stages.filter(
      ([other]) => other !== key && (other === "setup" || (key !== "setup" && key !== "command")),
    );
    const texts = [
      recipe.prompt ?? "",
      ...earlier.flatMap(([, text, files]) => [text, ...files.contents.values()]),
    ];
    // A missing agent is found by starting it, which gives the system's own reason.
    const lacking = missing.find(
      (path) => path !== recipe.command?.[0] && !texts.some((text) => text.includes(basename(path))),
    );
    // An image or a mount may have what this machine lacks.
    const mayBeInside =
      (recipe.image ?? recipe.task_folders ?? recipe.mount) !== undefined && isAbsolute(lacking ?? "");
    if (lacking !== undefined && !mayBeInside)
      throw new BadInputError(
        `The ${key} runs ${lacking}, which does not exist in ${folderOf(recipe, key)}. Nothing was run.`,
      );
  }
  return new Map(
    stages.flatMap(([, , { contents }]) => [...contents]).filter(([path]) => !written.includes(path)),
  );
}

/** Reads a recipe's scripts once, for its digest and for a watch that sees whether they stay as they were. */
export function readScripts(recipe: Recipe): { scripts: Map<string, Buffer>; editWatches: EditWatch[] } {
  const stages = stagesOf(recipe);
  const scripts = scriptsOf(recipe, stages);
  const files = stages.flatMap(([key, , { contents }]) =>
    Array.from(contents, ([name, content]) => ({
      name,
      content,
      path: resolve(folderOf(recipe, key), name),
    })).filter(({ name }) => scripts.has(name)),
  );
  const findEdited = async (): Promise<string | undefined> =>
    files.find(({ path, content }) => !attempt(() => readFileSync(path))?.equals(content))?.name;
  const paths = files.map(({ path }) => path);
  return { scripts, editWatches: paths.length > 0 ? [new EditWatch(paths, findEdited)] : [] };
}

/** Every default is filled in or left out, so that two ways of saying the same thing have one digest. */
export function describeRecipe(
  recipe: Recipe,
  files: ReadonlyMap<string, Buffer | string>,
  profile?: Profile,
  sandbox?: SandboxSettings,
): Description {
  // A profile and a template count by what they hold, wherever they are.
  const settings = describeOptions(RECIPE_OPTIONS, {
    ...recipe,
    ...sandbox,
    profile: profile && `(digest ${shortDigest(JSON.stringify(profile))})`,
    job_template: recipe.job_template && basename(recipe.job_template),
  });
  return { settings, files: byName(files, shortDigest) };
}

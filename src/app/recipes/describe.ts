import { hash } from "node:crypto";
import { readFileSync } from "node:fs";
import { basename, isAbsolute, resolve } from "node:path";
import { JOB_DEFAULTS } from "../../agent-lightning/jobs/defaults.js";
import type { Profile } from "../../agents/profiles/profile.js";
import { PYTHON_DEFAULT } from "../../agents/python-agent.js";
import { BadInputError } from "../../errors/bad-input.js";
import {
  type Description,
  folderOf,
  type Recipe,
  SCRIPT_NAMES,
  SCRIPT_TIMEOUT_MS_DEFAULT,
} from "../../recipe/recipe.js";
import type { SandboxSettings } from "../../recipe/sandbox-settings.js";
import { mappedField } from "../../recipe/task-fields.js";
import { EditWatch } from "../../rollout/edit-watch.js";
import { attempt } from "../../sandboxes/system-folders.js";
import { TIMEOUT_SECONDS_DEFAULT } from "../../schemas/rollout.js";
import { GRACE_MS_DEFAULT } from "../../tree/limits.js";
import { moduleCommandOf, type ScriptFiles, scriptFilesOf } from "./script-files.js";

export const shortDigest = (content: string | Buffer): string => hash("sha256", content).slice(0, 8);
const seconds = (ms: number | undefined): string | undefined => (ms ? `${ms / 1000}s` : undefined);
const byName = <Value>(entries: [string, Value][]): Record<string, Value> =>
  Object.fromEntries(entries.sort(([a], [b]) => (a < b ? -1 : 1)));

export const digestOf = (description: Description): string =>
  hash("sha256", JSON.stringify(description)).slice(0, 16);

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
  return {
    scripts,
    editWatches:
      files.length > 0
        ? [
            new EditWatch(
              files.map(({ path }) => path),
              findEdited,
            ),
          ]
        : [],
  };
}

/** Every default is filled in or left out, so that two ways of saying the same thing have one digest. */
export function describeRecipe(
  recipe: Recipe,
  files: ReadonlyMap<string, Buffer | string>,
  profile?: Profile,
  sandbox?: SandboxSettings,
): Description {
  const {
    acp,
    agent_class,
    job_template,
    check,
    check_timeout,
    check_faults = "agent",
    env = {},
    hide = [],
  } = recipe;
  const isCheckTimed =
    (check || recipe.task_folders) &&
    check_faults === "agent" &&
    check_timeout !== undefined &&
    check_timeout !== SCRIPT_TIMEOUT_MS_DEFAULT;
  // A literal may be a key, so only its digest is kept.
  const variables = Object.entries(env).map(([name, source]): [string, string] => [
    name,
    mappedField(source) ? source : `(digest ${shortDigest(source)})`,
  ]);
  const settings = {
    command: recipe.command,
    acp: acp || undefined,
    prompt: recipe.prompt,
    permissions: acp ? (recipe.permissions ?? "deny") : undefined,
    profile: profile && `(digest ${shortDigest(JSON.stringify(profile))})`,
    agent_class,
    python: agent_class && (recipe.python ?? PYTHON_DEFAULT),
    job_template: job_template && basename(job_template),
    // Elsewhere, the Jobs of a run that was killed would not be found, and would run on beside their repeats.
    namespace: job_template && (recipe.namespace ?? JOB_DEFAULTS.namespace),
    env: variables.length > 0 ? byName(variables) : undefined,
    hide: hide.length > 0 ? [...new Set(hide)].sort() : undefined,
    timeout: seconds(recipe.timeout ?? (recipe.task_folders ? undefined : TIMEOUT_SECONDS_DEFAULT * 1000)),
    grace: seconds(recipe.grace ?? GRACE_MS_DEFAULT),
    memory: recipe.memory,
    max_processes: recipe.max_processes,
    setup: recipe.setup,
    check,
    teardown: recipe.teardown,
    check_timeout: isCheckTimed ? (seconds(check_timeout) ?? "none") : undefined,
    check_memory: recipe.check_memory,
    check_faults: check_faults === "agent" ? undefined : check_faults,
    reward_key: recipe.reward_key,
    keep_leftovers: recipe.keep_leftovers || undefined,
    save_work: recipe.save_work || undefined,
    // Every engine gives the same result.
    ...(sandbox && { ...sandbox, engine: undefined }),
    oracle: recipe.oracle || undefined,
  };
  return {
    settings: JSON.parse(JSON.stringify(settings)),
    files: byName(Array.from(files, ([path, content]) => [path, shortDigest(content)])),
  };
}

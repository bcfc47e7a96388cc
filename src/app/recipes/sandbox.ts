// From a recipe to the blueprint of its sandboxes.
import { fstatSync } from "node:fs";
import { resolve } from "node:path";
import { folderOf, type Recipe, SCRIPT_NAMES } from "../../rollout/recipe.js";
import type { SandboxSettings } from "../../rollout/sandbox-settings.js";
import type { Profile } from "../../runners/acp/profile.js";
import { type Blueprint, drawBlueprint } from "../../sandbox/blueprint.js";
import { imageSourceOf } from "../../sandbox/images/provide.js";

/** What a recipe's sandboxes must not show, and where to tell of slow work. */
export interface SandboxContext {
  /** Files with the tasks' answers. */
  answers?: readonly string[];
  /** Where results and other rollouts are kept. */
  records?: readonly string[];
  onNotice?(message: string): void;
}

/** `command` is what starts the agent. */
export function blueprintFor(
  recipe: Recipe,
  given: SandboxSettings,
  command: readonly string[],
  context: SandboxContext,
  profile?: Profile,
): Promise<Blueprint> {
  const { acp, task_folders, memory, check_memory = memory, max_processes } = recipe;
  const { answers = [], records = [], onNotice } = context;
  const paths = (key: "mount" | "hide_path"): string[] | undefined =>
    given[key]?.map((path) => resolve(folderOf(recipe, key), path));
  const source =
    given.image === undefined ? undefined : imageSourceOf(given.image, folderOf(recipe, "image"));
  const folder = folderOf(recipe, recipe.agent_class ? "agent_class" : "command");
  // The shell may have opened the tasks and the results.
  const opened = (fd: number): string[] => (fstatSync(fd).isFile() ? [`/proc/self/fd/${fd}`] : []);
  const request = {
    settings: { ...given, mount: paths("mount"), hide_path: paths("hide_path") },
    imageSource: source,
    folder,
    command,
    companions: profile?.mcp_servers?.flatMap((server) =>
      "command" in server ? [[server.command, ...server.args]] : [],
    ),
    agentSeesFolder: !acp && task_folders === undefined,
    scripts: SCRIPT_NAMES.flatMap((name) =>
      recipe[name] ? { text: recipe[name], folder: folderOf(recipe, name) } : [],
    ),
    // A repository holds a copy of each of its files.
    answers: [
      ...answers,
      ...opened(0),
      ...((recipe.hide ?? recipe.hide_path) ? [resolve(folder, ".git")] : []),
    ],
    records: [...records, ...opened(1), ...opened(2), ...(task_folders === undefined ? [] : [task_folders])],
    // The check is in the same sandbox, and may run beside what the agent left.
    limits: { memoryBytesMax: memory && check_memory && memory + check_memory, processesMax: max_processes },
    hasTaskImages: task_folders !== undefined,
  };
  return drawBlueprint(request, { onProgress: onNotice });
}

import type { Agent } from "../../agents/agent.js";
import { commandAgent } from "../../agents/command-agent.js";
import { BadInputError } from "../../errors/bad-input.js";
import { folderOf, isPromptAlone, type Recipe } from "../../recipe/recipe.js";
import { sandboxSettingsOf } from "../../recipe/sandbox-settings.js";

/** It is the system's, so it also runs in an image that has next to nothing. */
export const DOING_NOTHING = process.platform === "win32" ? ["cmd", "/c", "rem"] : ["true"];

const shellOf = (recipe: Recipe): string[] =>
  process.platform === "win32" && !sandboxSettingsOf(recipe) ? ["cmd", "/c"] : ["sh", "-c"];

export const solutionOf = (recipe: Recipe): Agent | undefined =>
  recipe.solution === undefined
    ? undefined
    : commandAgent([...shellOf(recipe), recipe.solution], folderOf(recipe, "solution"));

/** The solution takes the agent's place, and nothing is hidden from it. */
export function withOracle(recipe: Recipe): Recipe {
  const { oracle, solution, task_folders, command, acp, agent_class } = recipe;
  if (!oracle) return recipe;
  if (command || acp || agent_class)
    throw new BadInputError("--oracle takes the agent's place, so name no other.");
  if (task_folders !== undefined) return { ...recipe, command: ["/solution/solve.sh"] };
  if (solution === undefined) throw new BadInputError("For a task file, --oracle needs --solution SCRIPT.");
  const folders = { ...recipe.folders, command: folderOf(recipe, "solution") };
  return {
    ...recipe,
    ...(isPromptAlone(recipe) && { prompt: undefined, system: undefined }),
    folders,
    command: [...shellOf(recipe), solution],
    hide: undefined,
    hide_path: undefined,
    sandbox: recipe.sandbox ?? (recipe.hide_path && true),
  };
}

import { pythonOf, requirePythonModules } from "../../agents/python-agent.js";
import { type Preload, pythonCommandIn, requireForks } from "../../agents/warm-worker.js";
import { BadInputError } from "../../errors/bad-input.js";
import { mappedField } from "../../recipe/placeholders.js";
import type { Recipe } from "../../recipe/recipe.js";

export const isPython = ({ acp, agent_class, command = [] }: Recipe): boolean =>
  !acp && (agent_class !== undefined || pythonCommandIn(command) !== undefined);

/** Undefined if it preloads nothing. A recipe with no command is for agent classes. */
export async function preloadOf(recipe: Recipe, isSandboxed: boolean): Promise<Preload | undefined> {
  const { preload: modules = [], command, env = {} } = recipe;
  if (modules.length === 0) return undefined;
  requireForks();
  const python = command ? pythonCommandIn(command) : { interpreter: [pythonOf(recipe)], start: "-c" };
  if (!python || recipe.acp)
    throw new BadInputError("--preload is for --agent-class, or a command such as: python3 agent.py");
  if (isSandboxed)
    throw new BadInputError(
      "--preload cannot be used with a sandbox: a fork would have this machine's files.",
    );
  const cwd = recipe.folders?.[command ? "command" : "agent_class"];
  const variables = Object.fromEntries(Object.entries(env).filter(([, source]) => !mappedField(source)));
  await requirePythonModules(python.interpreter, modules, { cwd, start: python.start, variables });
  return { ...python, modules, cwd, variables };
}

import { basename } from "node:path";
import { InvalidArgumentError } from "commander";
import { type Options, optionsWhere, rulesFrom } from "../../app/options.js";
import { overriding, readRecipeFile } from "../../app/recipes/file.js";
import { type LoadedRecipe, loadRecipe } from "../../app/recipes/load.js";
import { isPython } from "../../app/recipes/preload.js";
import type { SandboxContext } from "../../app/recipes/sandbox.js";
import { BadInputError } from "../../errors/bad-input.js";
import type { NamedCommands } from "../../recipe/named-commands.js";
import { ACP_OPTIONS } from "../../recipe/recipe.js";
import { withoutKeys } from "../../runs/start.js";
import type { OfferedRecipe } from "../../schemas/run.js";

export interface RecipeFlags {
  namespace?: string;
  recipe?: [name: string, file: string][];
  agent?: NamedCommands;
  acpAgent?: NamedCommands;
}

export type ControllersRecipe = LoadedRecipe & OfferedRecipe;

/** Collects a repeated `NAME=FILE`. A file alone is named after itself. */
export function parseNamedRecipe(text: string, earlier: [string, string][] = []): [string, string][] {
  const [, name, file] = /^(?:([^\s=/\\]+)=)?(.+)$/s.exec(text) ?? [];
  if (!file) throw new InvalidArgumentError("Use NAME=FILE, such as coder=coder.yaml.");
  return [...earlier, [name ?? basename(file).replace(/\.(ya?ml|json)$/i, ""), file]];
}

/** Its recipe files, and a recipe for each agent that a flag names. `shared` holds for all of them. */
export async function loadRecipes(
  flags: RecipeFlags,
  shared: Options,
  context: SandboxContext,
): Promise<Map<string, ControllersRecipe>> {
  const recipes = new Map<string, ControllersRecipe>();
  async function add(name: string, own: Options, file?: string): Promise<void> {
    if (recipes.has(name)) throw new BadInputError(`Two recipes are called "${name}".`);
    const suits = (key: string): unknown =>
      key in ACP_OPTIONS ? own.acp : key === "preload" ? isPython(own) : key !== "python" || own.agent_class;
    const options = overriding(own, optionsWhere(shared, suits));
    if (options.engine === "kubernetes") options.namespace = flags.namespace ?? options.namespace;
    const defaults = withoutKeys(rulesFrom(options, { needsUrl: false }));
    recipes.set(name, { ...(await loadRecipe(options, file, context)), name, defaults });
  }
  const piped = flags.recipe?.filter(([, file]) => file === "-") ?? [];
  for (const named of flags.recipe ?? []) {
    const [name, file] = named;
    const place = file === "-" ? { index: piped.indexOf(named), count: piped.length } : undefined;
    await add(name, await readRecipeFile(file, place), file);
  }
  for (const [name, command] of flags.agent ?? []) await add(name, { command });
  for (const [name, command] of flags.acpAgent ?? [])
    await add(name, { command, acp: true, prompt: "{{prompt}}" });
  if (
    Object.keys(ACP_OPTIONS).some((key) => key in shared) &&
    ![...recipes.values()].some(({ recipe }) => recipe.acp)
  )
    throw new BadInputError("--prompt, --profile and --permissions are for --acp-agent.");
  return recipes;
}

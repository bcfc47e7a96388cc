import { basename, resolve } from "node:path";
import { text } from "node:stream/consumers";
import { BadInputError } from "../errors/bad-input.js";
import { folderOf, PYTHON_DEFAULT, type Recipe } from "../recipe/recipe.js";
import type { Environment } from "../sandboxes/variables.js";
import { SpawnError } from "../tree/errors.js";
import { spawn } from "../tree/spawn.js";
import type { Agent } from "./agent.js";
import { commandAgent } from "./command-agent.js";

const CLASS_PATH = /^(?<module>[^\s:{}]+)[:.](?<name>[\p{L}\p{N}_]+)$/u;
const LOOKUP_TIMEOUT_MS = 60_000;

/** `-c` puts the working directory on the path. asyncio is slow to import, so only agents that need it do. */
const BOOTSTRAP = `
import importlib, sys
module, name = sys.argv[1:]
del sys.argv[1:]
agent = getattr(importlib.import_module(module), name)
if not isinstance(agent, type):
    raise TypeError(module + ":" + name + " is not a class")
result = agent().run()
if hasattr(result, "__await__"):
    import asyncio
    async def finish():
        await result
    asyncio.run(finish())
`;

/** Finds packages without running any of them. A script's folder comes first on its path. */
const LOOKUP = `
import importlib.util, os, sys
start, *modules = sys.argv[1:]
if not start.startswith("-"):
    sys.path[0] = os.path.dirname(os.path.realpath(start))
for package in (module.partition(".")[0] for module in modules):
    if importlib.util.find_spec(package) is None:
        sys.exit(sys.executable + " finds no module " + package + " in the working directory or on PYTHONPATH")
`;

export function pythonOf(recipe: Recipe): string {
  const { python = PYTHON_DEFAULT } = recipe;
  return basename(python) === python ? python : resolve(folderOf(recipe, "python"), python);
}

function partsOf(classPath: string): [module: string, name: string] {
  const { module, name } = CLASS_PATH.exec(classPath)?.groups ?? {};
  if (module && name) return [module, name];
  throw new BadInputError(
    `The agent class ${JSON.stringify(classPath.slice(0, 200))} is not of the form module:Class.`,
  );
}

/** Constructs an Agent Lightning agent class and calls its `run()`, without Agent Lightning. */
export function pythonAgent(python: string, classPath: string, cwd?: string): Agent {
  return commandAgent([python, "-c", BOOTSTRAP, ...partsOf(classPath)], cwd, "empty");
}

/** Throws if the interpreter or the class's package is missing, which would fail every rollout alike. */
export const requirePythonClass = (python: string, classPath: string, cwd?: string): Promise<void> =>
  requirePythonModules([python], [partsOf(classPath)[0]], { cwd, use: classPath });

interface Lookup {
  cwd?: string;
  start?: string;
  variables?: Environment;
  /** What needs them. */
  use?: string;
}

export async function requirePythonModules(
  [python = "", ...flags]: readonly string[],
  modules: readonly string[],
  { cwd, start = "-c", variables, use = "--preload" }: Lookup,
): Promise<void> {
  const env = { ...process.env, ...variables };
  const options = { cwd, env, stdio: ["ignore", "ignore", "pipe"], timeoutMs: LOOKUP_TIMEOUT_MS } as const;
  const tree = await spawn(python, [...flags, "-c", LOOKUP, start, ...modules], options).catch(
    (error: unknown) => {
      throw error instanceof SpawnError
        ? new BadInputError(`${error.message}${start === "-c" ? " Name the interpreter with --python." : ""}`)
        : error;
    },
  );
  const [complaint, { exitCode }] = await Promise.all([tree.stderr && text(tree.stderr), tree.done]);
  if (exitCode !== 0) throw new BadInputError(`Cannot use ${use}: ${complaint?.trim().split("\n").at(-1)}.`);
}

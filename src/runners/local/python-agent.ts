import { text } from "node:stream/consumers";
import { BadInputError } from "../../rollout/bad-input.js";
import { SpawnError } from "../../tree/errors.js";
import { spawn } from "../../tree/spawn.js";
import type { Agent } from "./agent.js";
import { commandAgent } from "./command-agent.js";

export const PYTHON_DEFAULT = process.platform === "win32" ? "python" : "python3";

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

/** Finds the package without running any of it. */
const LOOKUP = `
import importlib.util, sys
package = sys.argv[1].partition(".")[0]
if importlib.util.find_spec(package) is None:
    sys.exit(sys.executable + " finds no module " + package + " in the working directory or on PYTHONPATH")
`;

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
export async function requirePythonClass(python: string, classPath: string, cwd?: string): Promise<void> {
  const [module] = partsOf(classPath);
  const options = { cwd, stdio: ["ignore", "ignore", "pipe"], timeoutMs: LOOKUP_TIMEOUT_MS } as const;
  const tree = await spawn(python, ["-c", LOOKUP, module], options).catch((error: unknown) => {
    throw error instanceof SpawnError
      ? new BadInputError(`${error.message} Name the interpreter with --python.`)
      : error;
  });
  const [complaint, { exitCode }] = await Promise.all([tree.stderr && text(tree.stderr), tree.done]);
  if (exitCode !== 0)
    throw new BadInputError(`Cannot use ${classPath}: ${complaint?.trim().split("\n").at(-1)}.`);
}

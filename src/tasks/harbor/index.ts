import { RawJson } from "../../json/raw-json.js";
import type { Recipe } from "../../recipe/recipe.js";
import { Network } from "../../sandboxes/network/network.js";
import type { FolderTask, Means } from "../folder-task.js";
import { compile } from "./compile.js";
import { equipmentOf } from "./equipment.js";
import { expanded } from "./harbor-task.js";
import { splitForJudge } from "./judge.js";
import { readHarborTask } from "./task.js";

export async function readTask(
  folder: string,
  { image, oracle, network }: Recipe,
  means?: Means,
): Promise<FolderTask> {
  const task = await readHarborTask(folder, image !== undefined, means);
  const { name, steps, metadata, files } = task;
  const { rest, served } = splitForJudge(task);
  return {
    input: RawJson.of({ name, instruction: steps[0]?.instruction, metadata: exact(metadata) }),
    files,
    requireRunnable({ inherited, hasJudge, cannotTake }) {
      const own = hasJudge ? rest : task;
      const phases = own.steps.flatMap(({ verifier }) => [verifier.env, verifier.environment?.env ?? {}]);
      for (const variables of [own.environment.env, ...phases, oracle ? task.solutionEnv : {}])
        expanded(variables, inherited);
      const environments = [task.environment, ...steps.flatMap(({ verifier }) => verifier.environment ?? [])];
      if (new Network(network).isShared && environments.some(({ services }) => services.length > 0))
        throw new Error("its services need a network of their own, so it cannot run with --network host");
      const untaken = cannotTake(equipmentOf(task, inherited));
      if (untaken) throw new Error(`it needs ${untaken}, which this agent cannot take`);
      if (oracle && steps.some(({ solution }) => !solution.has("solve.sh")))
        throw new Error("it has no solution/solve.sh");
    },
    compile(plain, settings) {
      // Which variables hold the gateway's key is known only now.
      const key = task.composeVariables.find((it) => means?.inherited[it] && !settings.inherited[it]);
      if (key) throw new Error(`its compose file asks for ${key}, which holds the gateway's key`);
      const { env } = plain.scriptView;
      if (env.REINS_JUDGE === undefined) return compile(task, plain, settings);
      const scriptView = { ...plain.scriptView, env: { ...env, ...expanded(served, env) } };
      return compile(rest, { ...plain, scriptView }, settings);
    },
  };
}

/** TOML's values as JSON, with every digit of a long integer. */
function exact(value: unknown): unknown {
  if (typeof value === "bigint") return new RawJson(String(value));
  if (value instanceof Date) return value.toISOString();
  if (typeof value !== "object" || value === null) return value;
  return Array.isArray(value)
    ? value.map(exact)
    : new Map(Object.entries(value).map(([key, it]) => [key, exact(it)]));
}

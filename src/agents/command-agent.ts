import { fillCommand } from "../recipe/script-arguments.js";
import { requirePassable } from "../sandboxes/variables.js";
import type { SpawnOptions } from "../tree/spawn.js";
import type { Agent, AgentStage } from "./agent.js";
import { outcomeOfRoot } from "./lingering.js";

/** An agent that is one command, whose arguments may hold placeholders. */
export function commandAgent(
  command: readonly string[],
  cwd?: string,
  stdin: "task" | "empty" = "task",
): Agent {
  return async (stage) => {
    const words = fillCommand(command, stage.task);
    for (const [at, word] of words.entries())
      requirePassable(`the argument ${command[at]?.slice(0, 80)}`, word);
    return runCommand(words, stage, { cwd: stage.startIn(cwd), env: stage.env, stdin });
  };
}

export async function runCommand(
  [program = "", ...args]: readonly string[],
  stage: AgentStage,
  { cwd, env, stdin }: Pick<SpawnOptions, "cwd" | "env"> & { stdin: "task" | "empty" },
): ReturnType<Agent> {
  const logs = { stdout: stage.log("stdout"), stderr: stage.log("stderr") };
  const tree = await stage.scope.start((signal) =>
    stage.spawn(program, args, {
      cwd,
      env,
      signal,
      isInScope: true,
      // A file, so that an agent that never reads its task blocks nobody.
      stdio: [stdin === "task" ? { file: stage.taskFile } : "ignore", "pipe", "pipe"],
      takeOutput: (output, name) => logs[name].take(output),
      keepDescendants: stage.keepsLeftovers,
      ...stage.limits,
    }),
  );
  stage.control({
    setDeadline: (leftMs) => tree.setDeadline(leftMs),
    // A failure shows in the outcome.
    cap: () => void tree.stop({ cause: "capped" }).catch(() => {}),
  });
  const ending = tree.done.then((outcome) => ({ outcome, leftovers: tree.leftovers }));

  stage.decide(await tree.decided);
  const outcome = stage.keepsLeftovers && (await outcomeOfRoot(tree));
  return outcome ? { soFar: { outcome }, ending } : ending;
}

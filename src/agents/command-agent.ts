import { fillCommand } from "../recipe/script-arguments.js";
import { requirePassable } from "../sandboxes/variables.js";
import type { Agent } from "./agent.js";
import { outcomeOfRoot } from "./lingering.js";

/** An agent that is one command, whose arguments may hold placeholders. */
export function commandAgent(
  command: readonly string[],
  cwd?: string,
  stdin: "task" | "empty" = "task",
): Agent {
  return async (stage) => {
    const [program = "", ...args] = fillCommand(command, stage.task).map((filled, at) => {
      requirePassable(`the argument ${command[at]?.slice(0, 80)}`, filled);
      return filled;
    });
    const logs = { stdout: stage.log("stdout"), stderr: stage.log("stderr") };
    const tree = await stage.scope.start((signal) =>
      stage.spawn(program, args, {
        cwd: stage.startIn(cwd),
        env: stage.env,
        signal,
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
  };
}

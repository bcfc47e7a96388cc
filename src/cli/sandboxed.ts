import { commandIn } from "../app/recipes/sandbox.js";
import type { Command } from "../sandboxes/command-files.js";
import { inSandbox, type SingleWish } from "../sandboxes/single.js";
import type { SandboxedStage } from "../sandboxes/site.js";
import { printable } from "./printable.js";

const say = (message: string): void => void process.stderr.write(`reins: ${printable(message)}\n`);

/** For `exec` and `prompt`, which load it only when they are asked for a sandbox. */
export function runInSandbox<Result>(
  request: Omit<SingleWish, keyof Command>,
  use: (seat: SandboxedStage) => Promise<Result>,
): Promise<Result> {
  return inSandbox(
    { ...request, ...commandIn(request.command, process.cwd()) },
    { onProgress: say },
    (seat, site) =>
      use(seat).finally(() => {
        const refused = site.facts.refused_hosts.join(", ");
        if (refused) say(`the sandbox refused ${refused}. --network allows hosts.`);
      }),
  );
}

import { commandIn } from "../app/recipes/sandbox.js";
import type { Command } from "../sandboxes/command-files.js";
import type { SandboxedLauncher } from "../sandboxes/isolated-sandbox.js";
import { inSandbox, type SingleRequest } from "../sandboxes/single.js";
import { printable } from "./printable.js";

const say = (message: string): void => void process.stderr.write(`reins: ${printable(message)}\n`);

/** For `exec` and `prompt`, which load it only when they are asked for a sandbox. */
export function runInSandbox<Result>(
  request: Omit<SingleRequest, keyof Command>,
  use: (launcher: SandboxedLauncher) => Promise<Result>,
): Promise<Result> {
  return inSandbox(
    { ...request, ...commandIn(request.command, process.cwd()) },
    { onProgress: say, bytesMax: request.settings.max_images || undefined },
    (launcher, sandbox) =>
      use(launcher).finally(() => {
        const refused = sandbox.facts.refused_hosts.join(", ");
        if (refused) say(`the sandbox refused ${refused}. --network allows hosts.`);
      }),
  );
}

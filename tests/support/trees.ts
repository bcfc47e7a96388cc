import { once } from "node:events";
import { onTestFinished } from "vitest";
import { spawn } from "../../src/index.js";

/** Starts a tree that is killed when the current test ends. */
export async function own(command, args, options) {
  const tree = await spawn(command, args, options);
  onTestFinished(() =>
    tree.stop({ force: true }).then(
      () => {},
      () => {},
    ),
  );
  return tree;
}

export const shell = (script, options) => own("sh", ["-c", script], options);

/** Returns once the script has printed something. */
export async function readyShell(script, options) {
  const tree = await shell(script, options);
  await once(tree.stdout, "data");
  return tree;
}

/** Blocks every turn of the event loop until the work settles, so that other processes always get ahead. */
export function whileBusy(work) {
  const busy = setInterval(() => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 200), 0);
  return work.finally(() => clearInterval(busy));
}

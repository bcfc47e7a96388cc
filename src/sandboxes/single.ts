import { BadInputError } from "../errors/bad-input.js";
import { type BlueprintRequest, drawBlueprint } from "./blueprint.js";
import { newSandboxFolder, removeFolder, removeLooseFolders } from "./folders.js";
import type { Watcher } from "./images/provide.js";
import { holdsHome } from "./installations.js";
import { IsolatedSandbox, type SandboxedLauncher } from "./isolated-sandbox.js";
import { isWithin } from "./layout.js";
import { realPath } from "./readable.js";

export interface SingleRequest extends BlueprintRequest {
  inheritsStdio?: boolean;
}

/** Runs `use` with a sandbox for one command, and removes that afterwards. */
export async function inSandbox<Result>(
  request: SingleRequest,
  watcher: Watcher,
  use: (launcher: SandboxedLauncher, sandbox: IsolatedSandbox) => Promise<Result>,
): Promise<Result> {
  const { writable, inheritsStdio } = request;
  const source = writable && realPath(writable);
  if (writable && (!source || holdsHome(source) || source === "/tmp"))
    throw new BadInputError(`A sandbox cannot work in ${writable}. Name a project's own folder with --cwd.`);
  const mounts = source ? [{ source, target: source, isWritable: true }] : [];
  const blueprint = await drawBlueprint(request, watcher);
  if (source && !blueprint.engine.sharesFiles)
    throw new BadInputError(
      `${blueprint.engine.name} shares no files with this machine, so its sandbox cannot work in ${writable}.`,
    );
  await removeLooseFolders();
  const { agent } = blueprint.access;
  agent.mounts = agent.mounts.filter(({ target }) => !source || !isWithin(target, source));
  const folder = newSandboxFolder();
  const onWait = (reason?: string): void => void (reason && watcher.onProgress?.(`Waiting: ${reason}`));
  const sandbox = new IsolatedSandbox(blueprint, folder, { mounts, inheritsStdio, onWait });
  try {
    await sandbox.start();
    const launcher = sandbox.launcherFor("agent", process.env, { mounts, cwd: source });
    return await use(
      { ...launcher, env: { ...launcher.env, REINS_WORKDIR: source ?? sandbox.workdir } },
      sandbox,
    );
  } finally {
    await sandbox.stop();
    await removeFolder(folder, blueprint.engine);
  }
}

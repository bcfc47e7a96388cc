import { BadInputError } from "../errors/bad-input.js";
import { type BlueprintRequest, drawBlueprint } from "./blueprint.js";
import { bubblewrap } from "./bubblewrap/engine.js";
import { newSandboxFolder, removeFolder, removeLooseFolders } from "./folders.js";
import type { Watcher } from "./images/provide.js";
import { holdsHome } from "./installations.js";
import { isWithin } from "./layout.js";
import { type SandboxedStage, Site } from "./site.js";
import { realPath } from "./system-folders.js";

export interface SingleWish extends BlueprintRequest {
  inheritsStdio?: boolean;
}

/** Runs `use` with a sandbox for one command, and removes that afterwards. */
export async function inSandbox<Result>(
  request: SingleWish,
  watcher: Watcher,
  use: (seat: SandboxedStage, site: Site) => Promise<Result>,
): Promise<Result> {
  const { writable, inheritsStdio } = request;
  const source = writable && realPath(writable);
  if (writable && (!source || holdsHome(source) || source === "/tmp"))
    throw new BadInputError(`A sandbox cannot work in ${writable}. Name a project's own folder with --cwd.`);
  const mounts = source ? [{ source, target: source, isWritable: true }] : [];
  const blueprint = await drawBlueprint(request, watcher);
  await removeLooseFolders(bubblewrap());
  const { agent } = blueprint.access;
  agent.mounts = agent.mounts.filter(({ target }) => !source || !isWithin(target, source));
  const site = new Site(blueprint, newSandboxFolder(), { mounts, inheritsStdio });
  try {
    await site.start();
    const seat = site.seat("agent", process.env, { mounts, cwd: source });
    return await use({ ...seat, env: { ...seat.env, REINS_WORKDIR: source ?? site.workdir } }, site);
  } finally {
    await site.stop();
    await removeFolder(site.folder, blueprint.engine);
  }
}

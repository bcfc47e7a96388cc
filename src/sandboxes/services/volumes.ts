// Folders that a sandbox and its services share. Each rollout has its own, so none changes a task's files.
import { posix } from "node:path";
import { type Archive, folderOf } from "../archive.js";
import type { Blueprint } from "../blueprint.js";
import { keyOf } from "../images/cache.js";
import type { IsolatedSandbox } from "../isolated-sandbox.js";
import { INSIDE } from "../layout.js";
import { archiveOf } from "../local-files.js";
import { runTool } from "../tool.js";
import type { Volume } from "./service.js";

const SEEDING_MS_MAX = 10 * 60_000;
const NOT_SHARED = "its services share a volume, and the engine has not mounted REINS_SHARED_MOUNT";

export function sharesVolume(blueprints: readonly Blueprint[]): boolean {
  const names = blueprints.flatMap(({ volumes = [] }) => [...new Set(volumes.map(({ name }) => name))]);
  return new Set(names).size < names.length;
}

const sourceOf = ({ name }: Volume): string => `${INSIDE.volumes}/${keyOf(name)}`;

async function* contentOf({ seed }: Volume): Archive {
  const files = typeof seed === "object" ? archiveOf(seed.path, { followsLinks: true }) : folderOf();
  for await (const entry of files) yield { ...entry, mode: entry.mode & 0o755 };
}

/** Before any program runs in the sandboxes, so that none can choose where a later stage has the volumes. */
export async function attachVolumes(group: readonly IsolatedSandbox[]): Promise<void> {
  const made = new Set<string>();
  for (const sandbox of group) {
    const volumes = sandbox.blueprint.volumes ?? [];
    for (const volume of volumes) {
      const path = posix.relative(INSIDE.own, sourceOf(volume));
      if (!made.has(volume.name)) await sandbox.newFolder(contentOf(volume), path);
      else if (!(await sandbox.hasOwn(path))) throw new Error(NOT_SHARED);
      made.add(volume.name);
      await seedFromImage(sandbox, volume);
    }
    for (const volume of volumes.toSorted((a, b) => a.target.length - b.target.length))
      await sandbox.mountForAll({ ...volume, source: sourceOf(volume) });
  }
}

async function seedFromImage(sandbox: IsolatedSandbox, volume: Volume): Promise<void> {
  if (!volume.isWritable || volume.seed !== "image") return;
  const mounts = [{ source: sourceOf(volume), target: INSIDE.stage }];
  const { spawn } = sandbox.launcherFor("agent", {}, { mounts, cwd: "/", user: "0", isInImage: true });
  await runTool([INSIDE.program, "seed", volume.target, INSIDE.stage], { spawn, timeoutMs: SEEDING_MS_MAX });
}

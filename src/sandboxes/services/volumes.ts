// Folders that a sandbox and its services share. Each rollout has its own, so none changes a task's files.
import { chmodSync, existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { keyOf } from "../images/cache.js";
import type { IsolatedSandbox } from "../isolated-sandbox.js";
import { INSIDE, type Mount } from "../layout.js";
import { archiveOf, extract } from "../local-files.js";
import { runTool } from "../tool.js";
import type { Volume } from "./service.js";

const SEEDING_MS_MAX = 10 * 60_000;

/** Makes those that are not in `folder` yet. Each mount's target is only where it is seeded. */
export async function mountsOfVolumes(volumes: readonly Volume[], folder: string): Promise<Mount[]> {
  const mounts: Mount[] = [];
  for (const { name, isWritable, seed } of volumes) {
    const source = join(folder, `volume-${keyOf(name)}`);
    mounts.push({ source, target: INSIDE.stage, isWritable });
    if (existsSync(source)) continue;
    if (typeof seed === "object") await extract(archiveOf(seed.path, { followsLinks: true }), source);
    else mkdirSync(source);
    if (typeof seed !== "object") chmodSync(source, 0o755);
  }
  return mounts;
}

/** Before any program runs in the sandbox, so that none can choose where a later stage has them. */
export async function attachVolumes(sandbox: IsolatedSandbox, mounts: readonly Mount[]): Promise<void> {
  const volumes = mounts.map((mount, at) => ({ ...(sandbox.blueprint.volumes?.[at] as Volume), mount }));
  for (const { mount, target, isWritable, seed } of volumes) {
    if (!isWritable || seed !== "image") continue;
    const { spawn } = sandbox.launcherFor(
      "agent",
      {},
      { mounts: [mount], cwd: "/", user: "0", isInImage: true },
    );
    await runTool([INSIDE.program, "seed", target, mount.target], { spawn, timeoutMs: SEEDING_MS_MAX });
  }
  for (const { mount, target } of volumes.sort((a, b) => a.target.length - b.target.length))
    await sandbox.mountForAll(mount.source, target);
}

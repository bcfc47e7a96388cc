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

/** Makes those that are not in `folder` yet. */
export async function mountsOfVolumes(volumes: readonly Volume[], folder: string): Promise<Mount[]> {
  const mounts: Mount[] = [];
  for (const { name, target, isWritable, seed } of volumes) {
    const source = join(folder, `volume-${keyOf(name)}`);
    mounts.push({ source, target, isWritable });
    if (existsSync(source)) continue;
    if (typeof seed === "object") await extract(archiveOf(seed.path, { followsLinks: true }), source);
    else mkdirSync(source);
    if (typeof seed !== "object") chmodSync(source, 0o755);
  }
  return mounts;
}

/** Before any program runs in the sandbox. */
export async function seedVolumes(sandbox: IsolatedSandbox, mounts: readonly Mount[]): Promise<void> {
  for (const [index, { source, target, isWritable }] of mounts.entries()) {
    if (!isWritable || sandbox.blueprint.volumes?.[index]?.seed !== "image") continue;
    const view = { mounts: [{ source, target: INSIDE.stage }], cwd: "/", user: "0", isInImage: true };
    const { spawn } = sandbox.launcherFor("agent", {}, view);
    await runTool([INSIDE.program, "seed", target, INSIDE.stage], { spawn, timeoutMs: SEEDING_MS_MAX });
  }
}

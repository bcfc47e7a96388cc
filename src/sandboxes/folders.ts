import { randomUUID } from "node:crypto";
import { existsSync, lstatSync, mkdirSync, readdirSync, readlinkSync, rmdirSync, unlinkSync } from "node:fs";
import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Engine } from "./engine.js";
import { attempt, realPath } from "./system-folders.js";
import { runTool } from "./tool.js";

const FEW_ENTRIES = 32;
const FEW_BYTES = 64 * 1024;

/** A pid means something only in its own namespace. */
const loosePrefix = (): string => `loose-${readlinkSync("/proc/self/ns/pid").replace(/\D/g, "")}-`;

/** All of a user's sandboxes are in one folder, so that hiding it hides those that start later too. */
export const sandboxesPath = (): string =>
  join(realPath(tmpdir()) ?? tmpdir(), `reins-sandboxes-${process.geteuid?.()}`);

/** That folder, made and found private. */
export function sandboxesFolder(): string {
  const [folder, uid] = [sandboxesPath(), process.geteuid?.()];
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const stats = lstatSync(folder);
  if (stats.uid !== uid || !stats.isDirectory() || stats.mode & 0o077)
    throw new Error(`${folder} is not this user's private folder. Remove it, or set TMPDIR`);
  return folder;
}

/** For a sandbox that no ledger knows of. Its name tells a later process whether its owner lives. */
export function newSandboxFolder(): string {
  const folder = join(sandboxesFolder(), `${loosePrefix()}${process.pid}-${randomUUID()}`);
  mkdirSync(folder);
  return folder;
}

/** Most hold next to nothing, and a trip to another thread for each entry takes longer than removing it. */
function removeIfSmall(folder: string, budget: { left: number }): boolean {
  const { size } = lstatSync(folder);
  const entries = size <= FEW_BYTES ? readdirSync(folder, { withFileTypes: true }) : undefined;
  budget.left -= entries?.length ?? Infinity;
  if (!entries || budget.left < 0) return false;
  for (const entry of entries) {
    const path = join(folder, entry.name);
    if (entry.isDirectory() ? !removeIfSmall(path, budget) : lstatSync(path).size > FEW_BYTES) return false;
    if (!entry.isDirectory()) unlinkSync(path);
  }
  rmdirSync(folder);
  return true;
}

/** Files there may belong to an image's users, have any mode, or lie deeper than a path can name. */
export async function removeFolder(folder: string, engine: Pick<Engine, "empty">): Promise<void> {
  if (attempt(() => removeIfSmall(folder, { left: FEW_ENTRIES }))) return;
  await rm(folder, { recursive: true, force: true }).catch(async () => {
    await engine.empty(folder);
    rmdirSync(folder);
  });
}

/** Those whose owner was killed. */
export async function removeLooseFolders(engine: Pick<Engine, "empty">): Promise<void> {
  const [folder, prefix] = [sandboxesFolder(), loosePrefix()];
  for (const name of readdirSync(folder)) {
    if (name.startsWith(prefix) && !existsSync(`/proc/${Number.parseInt(name.slice(prefix.length), 10)}`))
      await removeFolder(join(folder, name), engine).catch(() => {});
  }
}

export async function bytesIn(folder: string, asRoot: readonly string[]): Promise<number> {
  // It also fails when a file goes while it counts.
  const script = 'du -sk "$0" 2>/dev/null || true';
  return 1024 * Number.parseInt(await runTool([...asRoot, "sh", "-c", script, folder]), 10);
}

import { hash, randomUUID } from "node:crypto";
import { existsSync, lstatSync, mkdirSync, readdirSync, readlinkSync } from "node:fs";
import { rm, rmdir, unlink } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { attempt } from "../scope/attempt.js";
import type { Engine } from "./engine.js";
import { sandboxProgram } from "./layout.js";
import { realPath } from "./readable.js";
import { runTool } from "./tool.js";
import { userMaps } from "./user-maps.js";

const FEW_ENTRIES = 32;
const FEW_BYTES = 64 * 1024;
export const EMPTYING_MS_MAX = 10 * 60_000;

/** A pid means something only in its own namespace. */
const loosePrefix = (): string =>
  `loose-${attempt(() => readlinkSync("/proc/self/ns/pid").replace(/\D/g, "")) ?? 0}-`;

/** All of a user's sandboxes are in one folder, so that hiding it hides those that start later too. */
export const sandboxesPath = (): string =>
  join(realPath(tmpdir()) ?? tmpdir(), `reins-sandboxes-${process.geteuid?.() ?? 0}`);

/** That folder, made and found private. */
export function sandboxesFolder(): string {
  const [folder, uid] = [sandboxesPath(), process.geteuid?.()];
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const stats = lstatSync(folder);
  // Windows has neither, and gives each user a temporary folder.
  if (!stats.isDirectory() || (uid !== undefined && (stats.uid !== uid || stats.mode & 0o077)))
    throw new Error(`${folder} is not this user's private folder. Remove it, or set TMPDIR`);
  return folder;
}

/** For what no ledger knows of. The name tells a later process whether its owner lives. */
export const looseName = (): string => `${loosePrefix()}${process.pid}-${randomUUID()}`;

export function isAbandoned(name: string): boolean {
  if (process.platform !== "linux") return false;
  const prefix = loosePrefix();
  return name.startsWith(prefix) && !existsSync(`/proc/${Number.parseInt(name.slice(prefix.length), 10)}`);
}

/** What an engine calls the sandbox of that folder. */
export const sandboxNameOf = (folder: string): string => `reins-${hash("sha256", folder).slice(0, 24)}`;

export function newSandboxFolder(): string {
  const folder = join(sandboxesFolder(), looseName());
  mkdirSync(folder);
  return folder;
}

/** Most hold next to nothing, and are not worth a process. It fails at the first sign that this one holds more. */
async function removeSmall(folder: string, budget: { left: number }): Promise<void> {
  const stats = lstatSync(folder);
  if (!stats.isDirectory()) return unlink(folder);
  const entries = stats.size <= FEW_BYTES ? readdirSync(folder, { withFileTypes: true }) : undefined;
  budget.left -= entries?.length ?? Infinity;
  if (!entries || budget.left < 0) throw new Error(`${folder} is not small`);
  const remove = (entry: (typeof entries)[number]): Promise<void> =>
    entry.isDirectory() ? removeSmall(join(folder, entry.name), budget) : unlink(join(folder, entry.name));
  await Promise.allSettled(entries.map(remove));
  await rmdir(folder);
}

/** Node's own removal has a callback in flight for every entry at once, which stalls all other rollouts. */
async function emptyInAnotherProcess(folder: string): Promise<void> {
  const run = (...command: string[]): Promise<string> =>
    runTool([...command, folder], { timeoutMs: EMPTYING_MS_MAX });
  if (process.platform !== "linux")
    await run(process.execPath, "-e", "fs.rmSync(process.argv[1], { recursive: true })");
  else await run(sandboxProgram(), "empty").catch(() => run(...userMaps().asRoot, sandboxProgram(), "empty"));
}

/** Files there may belong to an image's users, have any mode, or lie deeper than a path can name. */
export async function removeFolder(folder: string, engine?: Pick<Engine, "empty">): Promise<void> {
  await removeSmall(folder, { left: FEW_ENTRIES }).catch(async () => {
    if (!existsSync(folder)) return;
    // If neither can, Node's removal tries too, and its error names the file.
    await emptyInAnotherProcess(folder)
      .catch(() => engine?.empty?.(folder))
      .catch(() => {});
    await rm(folder, { recursive: true, force: true, maxRetries: 3 });
  });
}

/** Those whose owner was killed. */
export async function removeLooseFolders(): Promise<void> {
  const folder = sandboxesFolder();
  for (const name of readdirSync(folder).filter(isAbandoned))
    await removeFolder(join(folder, name)).catch(() => {});
}

export async function bytesIn(folder: string, asRoot = userMaps().asRoot): Promise<number> {
  // It also fails when a file goes while it counts.
  const script = 'du -sk "$0" 2>/dev/null || true';
  return 1024 * Number.parseInt(await runTool([...asRoot, "sh", "-c", script, folder]), 10);
}

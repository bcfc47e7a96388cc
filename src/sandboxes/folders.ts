import { hash, randomUUID } from "node:crypto";
import { existsSync, lstatSync, mkdirSync, readdirSync, readlinkSync, renameSync } from "node:fs";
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

/** Paths below a folder, each after the one that it is in. The first of the folders is the empty path. */
type Listing = Record<"files" | "folders", string[]>;

/** Most hold next to nothing, and are not worth a process. It throws at the first sign that this one holds more. */
function listSmall(top: string): Listing {
  const [files, folders]: [string[], string[]] = [[], [""]];
  for (const folder of folders) {
    const stats = lstatSync(top + folder);
    const isListed = stats.isDirectory() && stats.size <= FEW_BYTES;
    for (const entry of isListed ? readdirSync(top + folder, { withFileTypes: true }) : [])
      (entry.isDirectory() ? folders : files).push(`${folder}/${entry.name}`);
    if (!isListed || files.length + folders.length > FEW_ENTRIES) throw new Error(`${top} is not small`);
  }
  return { files, folders };
}

async function removeSmall(top: string, { files, folders } = listSmall(top)): Promise<void> {
  await Promise.allSettled(files.map((file) => unlink(top + file)));
  for (const folder of folders.toReversed()) await rmdir(top + folder);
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
  await removeSmall(folder).catch(async () => {
    const stats = attempt(() => lstatSync(folder));
    if (!stats) return;
    if (!stats.isDirectory()) return unlink(folder);
    // If neither can, Node's removal tries too, and its error names the file.
    await emptyInAnotherProcess(folder)
      .catch(() => engine?.empty?.(folder))
      .catch(() => {});
    await rm(folder, { recursive: true, force: true, maxRetries: 3 });
  });
}

let hasSwept = false;

/** A small folder is gone from its place at once, and is removed while the next sandbox starts. */
export async function discardFolder(folder: string, engine?: Pick<Engine, "empty">): Promise<void> {
  const listing = engine?.empty ? undefined : attempt(() => listSmall(folder));
  if (!listing) return removeFolder(folder, engine);
  const loose = join(sandboxesPath(), looseName());
  renameSync(folder, loose);
  // If that fails, or this process is killed first, a later process removes it.
  removeSmall(loose, listing)
    .catch(() => removeFolder(loose))
    .catch(() => {});
  if (!hasSwept) removeLooseFolders().catch(() => {});
  hasSwept = true;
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

// Between archives and this machine's disk. The disk is touched only by other threads, for one entry at a time.
import { type BigIntStats, createReadStream } from "node:fs";
import {
  chmod,
  lstat,
  mkdir,
  opendir,
  readlink,
  rm,
  stat,
  symlink,
  unlink,
  utimes,
  writeFile,
} from "node:fs/promises";
import { dirname, normalize } from "node:path";
import { type Archive, contentOf, type Entry, NAMELESS } from "./archive.js";

export interface ReadOptions {
  /** Shell patterns. As with tar, one matches the path below the top, or any tail of it. */
  exclude?: readonly string[];
  followsLinks?: boolean;
  /** Asked of each path below the top. */
  isLeftOut?(path: string): boolean;
}

/** Windows does not say which files are programs. */
const FILE_MODE_MIN = process.platform === "win32" ? 0o755 : 0o644;
const EXACT = { bigint: true } as const;

export const below = (folder: Buffer, name: Buffer): Buffer =>
  Buffer.concat([folder, Buffer.from("/"), name]);

function unlessAbsent(error: NodeJS.ErrnoException): undefined {
  if (error.code !== "ENOENT" && error.code !== "ENOTDIR") throw error;
}

function patternOf(glob: string): RegExp {
  const part = (text: string): string =>
    text.length > 1 ? text.replace("[!", "[^") : ({ "*": ".*", "?": "." }[text] ?? `\\${text}`);
  return new RegExp(`/${glob.replace(/^\.\//, "").replace(/\[[^\]]+\]|[*?.+^$(){}|[\]\\]/g, part)}$`, "s");
}

/** Any user of an image can read it, and write in its folders. Only for a path that no sandbox can change meanwhile. */
export function archiveOf(
  localPath: string,
  { exclude = [], followsLinks, isLeftOut }: ReadOptions = {},
): Archive {
  const [top, patterns] = [Buffer.from(localPath), exclude.map(patternOf)];
  async function* walk(path: Buffer, name: Buffer, depth: number): AsyncGenerator<Entry> {
    if (patterns.some((pattern) => pattern.test(path.toString("utf8", top.length)))) return;
    if (depth > 0 && isLeftOut?.(normalize(String(path)))) return;
    const stats = await (followsLinks ? stat(path, EXACT) : lstat(path, EXACT).catch(unlessAbsent));
    if (!stats) return;
    const mode = stats.isFile() ? (Number(stats.mode) & 0o777) | FILE_MODE_MIN : 0o777;
    yield { ...(await entryOf(path, stats)), depth, name, mode };
    for await (const child of stats.isDirectory() ? await opendir(path, { encoding: "latin1" }) : []) {
      const inner = Buffer.from(child.name, "latin1");
      yield* walk(below(path, inner), inner, depth + 1);
    }
  }
  return { localPath, [Symbol.asyncIterator]: () => walk(top, NAMELESS, 0) };
}

export async function entryOf(
  path: Buffer,
  stats: BigIntStats,
): Promise<Omit<Entry, "depth" | "name" | "mode">> {
  const [modifiedNs, size] = [stats.mtimeNs, Number(stats.size)];
  if (stats.isFile()) return { kind: "file", modifiedNs, size, content: bytesOf(path, size) };
  if (!stats.isSymbolicLink())
    return { kind: stats.isDirectory() ? "folder" : "other", modifiedNs, size: 0, content: [] };
  const target = await readlink(path, "buffer");
  return { kind: "link", modifiedNs, size: target.length, content: [target] };
}

async function* bytesOf(path: Buffer, size: number): AsyncGenerator<Buffer> {
  if (size > 0) yield* createReadStream(path, { end: size - 1 });
}

/**
 * Lays an archive over a path, and returns how many entries it made. It writes through no link, not even its own.
 * This user can read and remove all that it makes, unless `isExact`. Nothing gets another owner or a set-id bit.
 */
export async function extract(
  archive: Archive,
  localPath: string,
  { isExact = false } = {},
): Promise<number> {
  const folders: Buffer[] = [];
  const modes = new Map<Buffer, number>();
  let count = 0;
  for await (const entry of archive) {
    const { kind, depth, name, owner, modifiedNs, content } = entry;
    const mode = entry.mode & 0o777;
    if (kind === "other" || (kind === "gone" && !isExact)) continue;
    if (count++ === 0) await mkdir(dirname(localPath), { recursive: true });
    const path = depth === 0 ? Buffer.from(localPath) : below(folders[depth - 1] as Buffer, name);
    if (isExact && kind !== "folder") await rm(path, { recursive: true, force: true });
    if (kind === "gone") continue;
    if (isExact && owner && kind !== "link") modes.set(path, mode);
    const target = kind === "link" && (await contentOf(entry));
    // Each of these fails if anything is there.
    const make = (): Promise<unknown> => {
      if (kind === "folder") return mkdir(path, mode | 0o700);
      return target ? symlink(target, path) : writeFile(path, content, { flag: "wx", mode: mode | 0o600 });
    };
    await make().catch(async (error: NodeJS.ErrnoException) => {
      if (error.code !== "EEXIST") throw error;
      if (kind === "folder" && (await lstat(path)).isDirectory()) return;
      await unlink(path);
      await make();
    });
    if (kind === "folder") folders[depth] = path;
    if (kind === "file" && modifiedNs !== undefined) await utimes(path, new Date(), Number(modifiedNs) / 1e9);
  }
  // Last and from the bottom up, since a folder's mode may forbid what is done in it.
  for (const [path, mode] of [...modes].reverse())
    if (!(await lstat(path)).isSymbolicLink()) await chmod(path, mode);
  return count;
}

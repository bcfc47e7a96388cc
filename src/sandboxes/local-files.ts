// Between archives and this machine's disk. The disk is touched only by other threads, for one entry at a time.
import { createReadStream } from "node:fs";
import { lstat, mkdir, opendir, readlink, stat, symlink, unlink, utimes, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { type Archive, contentOf, type Entry, NAMELESS } from "./archive.js";

export interface ReadOptions {
  /** Shell patterns. As with tar, one matches the path below the top, or any tail of it. */
  exclude?: readonly string[];
  followsLinks?: boolean;
}

const EXACT = { bigint: true } as const;

const below = (folder: Buffer, name: Buffer): Buffer => Buffer.concat([folder, Buffer.from("/"), name]);

function unlessAbsent(error: NodeJS.ErrnoException): undefined {
  if (error.code !== "ENOENT" && error.code !== "ENOTDIR") throw error;
}

function patternOf(glob: string): RegExp {
  const part = (text: string): string =>
    text.length > 1 ? text.replace("[!", "[^") : ({ "*": ".*", "?": "." }[text] ?? `\\${text}`);
  return new RegExp(`/${glob.replace(/^\.\//, "").replace(/\[[^\]]+\]|[*?.+^$(){}|[\]\\]/g, part)}$`, "s");
}

/** Any user of an image can read it, and write in its folders. Only for a path that no sandbox can change meanwhile. */
export function archiveOf(localPath: string, { exclude = [], followsLinks }: ReadOptions = {}): Archive {
  const [top, patterns] = [Buffer.from(localPath), exclude.map(patternOf)];
  async function* walk(path: Buffer, name: Buffer, depth: number): AsyncGenerator<Entry> {
    if (patterns.some((pattern) => pattern.test(path.toString("utf8", top.length)))) return;
    const stats = await (followsLinks ? stat(path, EXACT) : lstat(path, EXACT).catch(unlessAbsent));
    const entry = { depth, name, mode: 0o777, modifiedNs: stats?.mtimeNs, size: 0, content: [] };
    if (stats?.isDirectory()) {
      yield { ...entry, kind: "folder" };
      for await (const child of await opendir(path, { encoding: "latin1" })) {
        const inner = Buffer.from(child.name, "latin1");
        yield* walk(below(path, inner), inner, depth + 1);
      }
    } else if (stats?.isSymbolicLink()) {
      const target = await readlink(path, "buffer");
      yield { ...entry, kind: "link", size: target.length, content: [target] };
    } else if (stats?.isFile()) {
      const [size, mode] = [Number(stats.size), Number(stats.mode)];
      yield { ...entry, kind: "file", mode: (mode & 0o777) | 0o644, size, content: bytesOf(path, size) };
    } else if (stats) {
      yield { ...entry, kind: "other" };
    }
  }
  return { localPath, [Symbol.asyncIterator]: () => walk(top, NAMELESS, 0) };
}

async function* bytesOf(path: Buffer, size: number): AsyncGenerator<Buffer> {
  if (size > 0) yield* createReadStream(path, { end: size - 1 });
}

/**
 * Lays an archive over a path, and returns how many entries it made. It writes through no link, not even its own.
 * This user can read and remove all that it makes.
 */
export async function extract(archive: Archive, localPath: string): Promise<number> {
  const folders: Buffer[] = [];
  let count = 0;
  for await (const entry of archive) {
    const { kind, depth, name, mode, modifiedNs, content } = entry;
    if (kind === "other") continue;
    if (count++ === 0) await mkdir(dirname(localPath), { recursive: true });
    const path = depth === 0 ? Buffer.from(localPath) : below(folders[depth - 1] as Buffer, name);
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
  return count;
}

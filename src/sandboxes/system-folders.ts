import { lstatSync, readlinkSync } from "node:fs";
import { join } from "node:path";
import { isWithin } from "./layout.js";
import { namesIn } from "./readable.js";

const SYSTEM_FOLDERS = ["/usr", "/etc", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix"];
const SETTINGS_DEPTH_MAX = 3;

export interface SystemFolders {
  folders: string[];
  links: [path: string, target: string][];
  /** What only root may read. A sandbox of root's is root to the kernel, so these are hidden. */
  rootOnly: string[];
}

let found: SystemFolders | undefined;

/** What a sandbox with no image has of the host. */
export function systemFolders(): SystemFolders {
  const present = (): [string, boolean][] =>
    SYSTEM_FOLDERS.flatMap((path) => {
      const stats = lstatSync(path, { throwIfNoEntry: false });
      return stats ? [[path, stats.isSymbolicLink()]] : [];
    });
  found ??= {
    folders: present().flatMap(([path, isLink]) => (isLink ? [] : [path])),
    links: present().flatMap(([path, isLink]) => (isLink ? [[path, readlinkSync(path)]] : [])),
    rootOnly: process.geteuid?.() === 0 ? unreadableIn("/etc", SETTINGS_DEPTH_MAX) : [],
  };
  return found;
}

export const isSystemPath = (path: string): boolean =>
  SYSTEM_FOLDERS.some((folder) => isWithin(path, folder));

function unreadableIn(folder: string, depth: number): string[] {
  return namesIn(folder).flatMap((name) => {
    const path = join(folder, name);
    const stats = lstatSync(path, { throwIfNoEntry: false });
    if (stats && !(stats.mode & 0o004)) return stats.size > 0 ? [path] : [];
    return stats?.isDirectory() && depth > 1 ? unreadableIn(path, depth - 1) : [];
  });
}

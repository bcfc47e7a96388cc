// An installed agent is too large to send to each sandbox. It becomes an image, which each node pulls once.
import { lstatSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { isWithin } from "../layout.js";
import { runTool } from "../tool.js";
import { alone, inScratch, keyOf } from "./cache.js";
import { type Obtain, type PullingTarget, pushedImage } from "./for-puller.js";
import type { Watcher } from "./job.js";
import { provide } from "./provide.js";

const PACKING_MS_MAX = 30 * 60_000;

export interface FileList {
  /** Files, links and whole folders. */
  paths: readonly string[];
  /** Folders that must be there, even with nothing in them. */
  folders: readonly string[];
  without: readonly string[];
}

/** Returns the image's name. It holds each file at the path that it has on this machine. */
export async function lendingImage(
  { paths, folders, without }: FileList,
  target: PullingTarget,
  watcher: Watcher,
): Promise<string> {
  const stamps = new Map<string, unknown>(folders.map((folder) => [folder, 0]));
  const isLeftOut = new Set(without);
  function add(path: string): void {
    const stats = lstatSync(path);
    // Python writes its caches as it runs, and makes them again where they are missing.
    const names = stats.isDirectory()
      ? readdirSync(path).filter((name) => name !== "__pycache__")
      : undefined;
    stamps.set(path, names ? 0 : [stats.size, stats.mtimeMs, stats.mode]);
    for (const inner of names?.map((name) => join(path, name)) ?? []) if (!isLeftOut.has(inner)) add(inner);
  }
  for (const path of paths) if (!paths.some((other) => other !== path && isWithin(path, other))) add(path);
  const [name, key] = ["the agent", keyOf("lent", [...stamps])];
  const pack: Obtain = (imageStore) =>
    inScratch(key, async (scratch) => {
      const [list, tar] = [join(scratch, "list"), join(scratch, "files.tar")];
      writeFileSync(list, [...stamps.keys()].map((path) => `.${path}\0`).join(""));
      const flags = ["--owner=0", "--group=0", "--numeric-owner", "--mode=a+rX,ug-s", "--no-recursion"];
      await runTool(["tar", "-cf", tar, "-C", "/", ...flags, "--null", "-T", list], {
        signal: watcher.signal,
        timeoutMs: PACKING_MS_MAX,
      });
      return provide({ name, path: tar }, { imageStore, hasUsers: true }, watcher);
    });
  // A scratch folder whose lock nobody holds is swept away.
  const obtain: Obtain = (imageStore) => alone(key, watcher.signal, () => pack(imageStore));
  return String((await pushedImage(name, key, target, watcher, obtain)).id);
}

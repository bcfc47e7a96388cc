// What the cache holds, and keeping that under its cap.
import { randomUUID } from "node:crypto";
import { existsSync, renameSync, rmSync, statfsSync, statSync } from "node:fs";
import { attempt } from "../../scope/attempt.js";
import { removeFolder } from "../folders.js";
import { namesIn } from "../readable.js";
import { runTool } from "../tool.js";
import {
  alone,
  type CachedImage,
  forgetSizes,
  imagesFolder,
  inCache,
  isInUse,
  isLocked,
  logOf,
  recordOf,
  sizeOf,
  withCacheLocked,
} from "./cache.js";

export interface Entry extends Pick<CachedImage, "name" | "layers" | "tagged"> {
  key: string;
  usedAt: Date;
}

function namesOf(kind: string): string[] {
  return namesIn(imagesFolder()).filter((name) => name.startsWith(`${kind}-`));
}

const keyIn = (name: string): string => name.slice(name.indexOf("-") + 1);

export const bytesOf = (layers: Iterable<string>): number =>
  [...new Set(layers)].reduce((sum, layer) => sum + sizeOf(layer), 0);

export const cachedBytes = (): number => bytesOf(namesOf("layer").filter((name) => name.endsWith(".bytes")));

/** The least recently used first. */
export function entries(): Entry[] {
  return namesOf("image")
    .flatMap((folder) => {
      const key = keyIn(folder);
      const usedAt = attempt(() => statSync(inCache(folder)).mtime);
      const { name = key, layers = [], tagged } = recordOf(key) ?? {};
      return usedAt ? [{ key, name, layers, tagged, usedAt }] : [];
    })
    .sort((a, b) => a.usedAt.getTime() - b.usedAt.getTime());
}

/** Half of the disk that would be free without the cache. */
export function defaultCap(): number {
  const { bavail, bsize } = statfsSync(imagesFolder());
  return Math.floor((bavail * bsize + cachedBytes()) / 2);
}

/** Whether that much more would fit, once all that is not in use had gone. */
export function hasRoomFor(bytes: number, bytesMax: number): boolean {
  if (cachedBytes() + bytes <= bytesMax) return true;
  const used = entries().filter(({ key }) => isInUse(key));
  return bytesOf(used.flatMap(({ layers }) => layers)) + bytes <= bytesMax;
}

export async function shrinkTo(bytesMax: number): Promise<void> {
  if (cachedBytes() > bytesMax) await evict((_, keptBytes) => keptBytes > bytesMax);
}

/** Removes the images that nobody has used since `before`. */
export async function pruneImages(before: Date, isDryRun = false): Promise<Evicted> {
  if (!existsSync(imagesFolder())) return { images: 0, bytes: 0 };
  return evict(({ usedAt }) => usedAt <= before, isDryRun);
}

export interface Evicted {
  images: number;
  bytes: number;
}

/** Goes from the least recently used image on, for as long as `mustGo` says so. It passes over those in use. */
async function evict(
  mustGo: (entry: Entry, keptBytes: number) => boolean,
  isDryRun = false,
): Promise<Evicted> {
  const evicted = await withCacheLocked(async () => {
    forgetSizes();
    const all = entries();
    const users = new Map<string, number>();
    for (const layer of all.flatMap(({ layers }) => layers)) users.set(layer, (users.get(layer) ?? 0) + 1);
    const [bytesBefore, gone] = [cachedBytes(), [] as Entry[]];
    let keptBytes = bytesOf(users.keys());
    for (const entry of all) {
      if (!mustGo(entry, keptBytes)) break;
      if (isInUse(entry.key)) continue;
      gone.push(entry);
      for (const layer of entry.layers) users.set(layer, (users.get(layer) ?? 0) - 1);
      keptBytes -= bytesOf(entry.layers.filter((layer) => !users.get(layer)));
    }
    if (!isDryRun) await remove(gone, (layer) => Boolean(users.get(layer)));
    return { images: gone.length, bytes: Math.max(0, bytesBefore - keptBytes) };
  });
  if (!isDryRun) await sweep();
  return evicted;
}

/** Folders are only renamed here, so that half of one is never taken for a whole one. */
async function remove(gone: readonly Entry[], isNeeded: (layer: string) => boolean): Promise<void> {
  const throwAway = (name: string): void => renameSync(inCache(name), inCache(`rubbish-${randomUUID()}`));
  for (const { key, tagged: [tool, ...names] = [] } of gone) {
    // Its user may have removed it there already.
    for (const name of names) await runTool([String(tool), "rmi", name]).catch(() => {});
    throwAway(`image-${key}`);
    rmSync(logOf(key), { force: true });
  }
  // A folder sorts before its size, so no layer is ever there uncounted.
  for (const name of namesOf("layer").sort()) if (!isNeeded(name.replace(/\..*/, ""))) throwAway(name);
  forgetSizes();
}

/** Removes what was thrown away, and what a killed process left. */
export async function sweep(): Promise<void> {
  const abandoned = namesOf("scratch").filter((name) => !isLocked(keyIn(name)));
  for (const name of abandoned) await alone(keyIn(name), undefined, () => removeFolder(inCache(name)));
  await alone("rubbish", undefined, async () => {
    for (const name of namesOf("rubbish")) await removeFolder(inCache(name));
  });
}

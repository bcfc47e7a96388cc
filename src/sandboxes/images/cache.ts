// The cache is one folder, which all of a user's processes share:
//   image-KEY/image.json  names an image's layers. It is written first, and keeps them from being removed.
//   layer-KEY/            gets its name only once it is whole.
//   layer-KEY.bytes       is its size, also where a container engine keeps the layer.
//   scratch-KEY/          is the work of whoever holds the lock KEY.
//   rubbish-KEY           is being removed.
import { hash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, renameSync, utimesSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { basename, join, resolve } from "node:path";
import { attempt } from "../../scope/attempt.js";
import { pause } from "../../scope/deadline.js";
import { Locks } from "../../store/locks.js";
import type { Image } from "../engine.js";
import { removeFolder } from "../folders.js";

const LOCK_RETRY_MS_MAX = 100;
const RECORD = "image.json";

export type ImageSettings = Omit<Image, "name" | "layers" | "id">;

/** An image as the cache keeps it. */
export interface CachedImage extends Image {
  /** The names of its layers in the cache, from the top down. */
  layers: string[];
  /** The container engine that keeps it, and the names that Reins gave it there. */
  tagged?: [tool: string, ...names: string[]];
}

export const imagesFolder = (): string =>
  resolve(
    process.env.REINS_IMAGES ||
      join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "reins", "images"),
  );

export const inCache = (name: string): string => join(imagesFolder(), name);

export const keyOf = (...parts: unknown[]): string => hash("sha256", JSON.stringify(parts)).slice(0, 32);

export const layerNameOf = (...parts: unknown[]): string => `layer-${keyOf(...parts)}`;

export const logOf = (key: string): string => inCache(`logs/${key}.log`);

export const isLocked = (name: string): boolean => new Locks(inCache("locks")).isHeld(name);

/** Runs `work` while nobody else does so under this name. */
export async function alone<Result>(
  name: string,
  signal: AbortSignal | undefined,
  work: () => Promise<Result>,
): Promise<Result> {
  mkdirSync(imagesFolder(), { recursive: true, mode: 0o700 });
  for (let delayMs = 1; ; delayMs = Math.min(2 * delayMs, LOCK_RETRY_MS_MAX)) {
    signal?.throwIfAborted();
    const lock = isLocked(name) ? undefined : new Locks(inCache("locks")).hold(name);
    if (lock) return work().finally(lock.release);
    await pause(delayMs, signal);
  }
}

/** Nothing is taken while something is being removed. */
export const withCacheLocked = <Result>(work: () => Promise<Result>): Promise<Result> =>
  alone("cache", undefined, work);

/** Only for the holder of the lock `key`. */
export async function inScratch<Result>(
  key: string,
  work: (folder: string) => Promise<Result>,
): Promise<Result> {
  const folder = inCache(`scratch-${key}`);
  await removeFolder(folder);
  mkdirSync(folder);
  return work(folder).finally(() => removeFolder(folder));
}

export function recordOf(key: string): CachedImage | undefined {
  return attempt(() => JSON.parse(readFileSync(inCache(`image-${key}/${RECORD}`), "utf8")));
}

/** Keeps them from the garbage collector, which would release them. */
const holds = new Set<Locks>();

/** An entry that is in use. The system lets go of it if this process dies. */
export interface Hold {
  record: CachedImage;
  /** An entry that is of no use is the first to be removed. */
  release(isOfUse?: boolean): void;
}

/** With a record, it first makes or replaces the entry. */
export function hold(key: string, record?: CachedImage): Promise<Hold | undefined> {
  return withCacheLocked(async () => {
    const entry = inCache(`image-${key}`);
    if (record) {
      mkdirSync(entry, { recursive: true });
      writeWhole(join(entry, RECORD), JSON.stringify(record));
    }
    const held = record ?? recordOf(key);
    if (!held) return undefined;
    const locks = new Locks(join(entry, "users"));
    for (let slot = 0; locks.isHeld(String(slot)) || !locks.hold(String(slot)); ) slot++;
    holds.add(locks);
    const touch = (at: Date): void => attempt(() => utimesSync(entry, at, at));
    touch(new Date());
    return {
      record: held,
      release(isOfUse = true) {
        if (holds.delete(locks)) touch(isOfUse ? new Date() : new Date(0));
        locks.releaseAll();
      },
    };
  });
}

export const isInUse = (key: string): boolean => new Locks(inCache(`image-${key}/users`)).isAnyHeld();

export const hasLayer = (name: string): boolean => existsSync(inCache(name));

export const saveSize = (layer: string, bytes: number): void =>
  writeWhole(inCache(`${layer}.bytes`), String(bytes));

/** A layer's size never changes, so each is read once. */
const sizes = new Map<string, number>();

/** Zero for a layer that is not there. */
export function sizeOf(layer: string): number {
  const path = inCache(`${basename(layer, ".bytes")}.bytes`);
  const bytes = sizes.get(path) ?? attempt(() => Number(readFileSync(path, "utf8")));
  if (bytes !== undefined) sizes.set(path, bytes);
  return bytes ?? 0;
}

export const forgetSizes = (): void => sizes.clear();

function writeWhole(path: string, text: string): void {
  const draft = `${path}.${process.pid}`;
  writeFileSync(draft, text);
  renameSync(draft, path);
}

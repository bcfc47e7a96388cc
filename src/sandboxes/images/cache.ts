import { hash } from "node:crypto";
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  statSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { pause } from "../../scope/deadline.js";
import { Locks } from "../../store/locks.js";
import { bubblewrap } from "../bubblewrap/engine.js";
import type { Image } from "../engine.js";
import { removeFolder } from "../folders.js";
import { attempt } from "../system-folders.js";
import { runTool } from "../tool.js";

const LOCK_RETRY_MS = 200;
const RECORD = "image.json";

/** An image as the cache keeps it. Its layers are named relative to its entry. */
export interface CachedImage extends Omit<Image, "name"> {
  /** The container engine that has it, and the tag that Reins gave it there. */
  tagged?: [tool: string, tag: string];
}

/** Shared by all of a user's runs, wherever their state is. */
export const imagesFolder = (): string =>
  resolve(
    process.env.REINS_IMAGES ||
      join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "reins", "images"),
  );

export const keyOf = (...parts: unknown[]): string => hash("sha256", JSON.stringify(parts)).slice(0, 32);

/** Held until this process ends. */
const uses: Locks[] = [];

/** Runs `work` while no other process does so under this name. */
export async function alone<Result>(
  name: string,
  signal: AbortSignal | undefined,
  work: () => Promise<Result>,
): Promise<Result> {
  mkdirSync(imagesFolder(), { recursive: true, mode: 0o700 });
  const locks = new Locks(join(imagesFolder(), "locks"));
  for (;;) {
    signal?.throwIfAborted();
    const lock = locks.isHeld(name) ? undefined : locks.hold(name);
    if (lock) return work().finally(lock.release);
    await pause(LOCK_RETRY_MS, signal);
  }
}

/** The entry, which from now on is safe from pruning. */
export function take(key: string | undefined): Promise<CachedImage | undefined> {
  return alone(`entry ${key}`, undefined, async () => {
    const entry = join(imagesFolder(), `image-${key}`);
    if (!existsSync(join(entry, RECORD))) return undefined;
    const locks = new Locks(join(entry, "users"));
    for (let slot = 0; locks.isHeld(String(slot)) || !locks.hold(String(slot)); ) slot++;
    uses.push(locks);
    utimesSync(entry, new Date(), new Date());
    const kept: CachedImage = JSON.parse(readFileSync(join(entry, RECORD), "utf8"));
    return { ...kept, layers: kept.layers?.map((layer) => join(entry, layer)) };
  });
}

/** Makes a folder an entry, unless there is one already. */
export function put(key: string, folder: string, kept: CachedImage): void {
  writeFileSync(join(folder, RECORD), JSON.stringify(kept));
  attempt(() => renameSync(folder, join(imagesFolder(), `image-${key}`)));
}

/** What a name, a file or a build last turned out to be. */
export const recall = (alias: string): string | undefined =>
  attempt(() => readFileSync(join(imagesFolder(), `alias-${alias}`), "utf8"));

export const remember = (alias: string, key: string): void =>
  writeFileSync(join(imagesFolder(), `alias-${alias}`), key);

export const scratchOf = (alias: string): string => join(imagesFolder(), `scratch-${alias}`);

export const discard = (folder: string): Promise<void> => removeFolder(folder, bubblewrap());

/** Removes the images that no process uses and none has taken since `before`, and returns how many. */
export async function pruneImages(before: Date, isDryRun = false): Promise<number> {
  let count = 0;
  for (const name of attempt(() => readdirSync(imagesFolder())) ?? []) {
    const [kind, key = ""] = name.split("-");
    const entry = join(imagesFolder(), name);
    const isAbandoned = kind === "scratch" && !new Locks(join(imagesFolder(), "locks")).isHeld(key);
    if (isAbandoned && !isDryRun) await alone(key, undefined, () => discard(entry));
    if (kind !== "image") continue;
    await alone(`entry ${key}`, undefined, async () => {
      if (!existsSync(entry) || statSync(entry).mtime > before || isInUse(entry)) return;
      count++;
      if (isDryRun) return;
      const { tagged }: CachedImage = JSON.parse(readFileSync(join(entry, RECORD), "utf8"));
      // Its user may have removed it there already.
      if (tagged) await runTool([tagged[0], "rmi", tagged[1]]).catch(() => {});
      // First, so that half an image is never taken for a whole one.
      renameSync(entry, scratchOf(key));
      await discard(scratchOf(key));
    });
  }
  return count;
}

function isInUse(entry: string): boolean {
  const locks = new Locks(join(entry, "users"));
  const slots = attempt(() => readdirSync(join(entry, "users"))) ?? [];
  return slots.some((_, slot) => locks.isHeld(String(slot)));
}

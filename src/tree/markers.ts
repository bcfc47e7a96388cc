import { randomUUID } from "node:crypto";
import { existsSync, readdirSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { pause } from "../scope/deadline.js";
import { STUCK_AFTER_MS } from "./protocol.js";

const CHECK_MS = 20;

/**
 * A marker is a file that a keeper makes before its root starts, and removes once its tree is empty. It
 * lets a later process confirm the cleanup of trees whose owner died.
 */
export const newMarkerIn = (folder: string): string => join(folder, `${randomUUID()}.tree`);

/** Makes a marker that lasts no longer than `outer`. Returns what removes it sooner. */
export function borrowMarker(marker: string, outer: string): () => void {
  symlinkSync(outer, marker);
  return () => rmSync(marker, { force: true });
}

export const isMarker = (name: string): boolean => name.endsWith(".tree");

export function hasMarkers(folder: string): boolean {
  try {
    return readdirSync(folder).some((name) => isMarker(name) && existsSync(join(folder, name)));
  } catch (error) {
    return (error as NodeJS.ErrnoException).code !== "ENOENT";
  }
}

/** Whether the keepers of an earlier owner confirm, soon, that its trees are empty. */
export async function markersGone(folder: string): Promise<boolean> {
  for (let waitedMs = 0; hasMarkers(folder); waitedMs += CHECK_MS) {
    if (waitedMs >= STUCK_AFTER_MS) return false;
    await pause(CHECK_MS);
  }
  return true;
}

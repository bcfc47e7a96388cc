// A rollout's kept files can be many thousands, and removing them at once would stall every other rollout.
import { randomUUID } from "node:crypto";
import { existsSync, mkdirSync, renameSync } from "node:fs";
import { chmod, opendir, rmdir, unlink } from "node:fs/promises";
import { join } from "node:path";

let emptied = Promise.resolve();

/** The folder is gone from its place at once. What a killed process left in `bin` goes with it. */
export function throwAway(folder: string, bin: string): void {
  if (!existsSync(folder)) return;
  mkdirSync(bin, { recursive: true, mode: 0o700 });
  renameSync(folder, join(bin, randomUUID()));
  // Another process may be emptying it too.
  emptied = emptied.then(() => empty(bin)).catch(() => {});
}

async function empty(folder: string): Promise<void> {
  await chmod(folder, 0o700);
  for await (const entry of await opendir(folder)) {
    const path = join(folder, entry.name);
    await (entry.isDirectory() ? empty(path).then(() => rmdir(path)) : unlink(path));
  }
}

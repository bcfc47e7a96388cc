import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { type Scope, type SpawnOptions, spawn } from "../src/index.js";
import { CLI } from "./gateway/servers.js";

export const REINS = [process.execPath, CLI];

/** Removed only with the scope: deleting one run's files would slow the disk under the next. */
export function scratchIn(scope: Scope): string {
  const folder = mkdtempSync(join(tmpdir(), "reins-bench-"));
  scope.defer(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export interface Cost {
  seconds: number;
  /** Of the largest process or, with a memory limit, of the whole tree. */
  mebibytes: number;
  printed: string;
}

/** Runs a command to its end, which must be a success. */
export async function costOf([program = "", ...args]: string[], options: SpawnOptions): Promise<Cost> {
  const tree = await spawn(program, args, { stdio: ["ignore", "pipe", "ignore"], ...options });
  const [printed, outcome] = await Promise.all([tree.stdout ? text(tree.stdout) : "", tree.done]);
  if (outcome.exitCode !== 0) throw new Error(`${program} ${args[1]} failed: ${JSON.stringify(outcome)}`);
  return {
    seconds: Number(outcome.durationMs) / 1000,
    mebibytes: Number(outcome.peakMemoryBytes) / 2 ** 20,
    printed,
  };
}

import { type Clock, systemClock } from "../scope/clock.js";
import { type SpawnOptions, spawn, spawnShell } from "../tree/spawn.js";
import type { Tree } from "../tree/tree.js";
import type { FileAccess } from "./file-access.js";

export type OwnedTree = Pick<
  Tree,
  | "pid"
  | "stdin"
  | "stdout"
  | "stderr"
  | "exited"
  | "decided"
  | "done"
  | "leftovers"
  | "stop"
  | "inspect"
  | "setDeadline"
>;

/** What sessions need from the system, passed in so that a simulation can stand in for it. */
export interface Runtime {
  clock: Clock;
  spawn(command: string, args: readonly string[], options: SpawnOptions): Promise<OwnedTree>;
  spawnShell(script: string, options: SpawnOptions): Promise<OwnedTree>;
  /** Default: the host's. */
  files?: FileAccess;
}

export const systemRuntime: Runtime = { clock: systemClock, spawn, spawnShell };

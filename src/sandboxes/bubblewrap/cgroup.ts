// Has the kernel enforce a sandbox's limits, where the cgroup that Reins runs in is its own to divide.
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmdirSync,
  statfsSync,
  writeFileSync,
} from "node:fs";
import { basename, dirname, join } from "node:path";
import { attempt } from "../../scope/attempt.js";
import type { EngineRequest } from "../engine.js";
import { isAbandoned, looseName } from "../folders.js";
import { kernelLimits } from "../kernel-limits.js";
import { sandboxProgram } from "../layout.js";
import { runTool } from "../tool.js";

const ROOT = "/sys/fs/cgroup";
const CGROUP2_TYPE = 0x63677270;
const CONTROLLERS = ["memory", "pids", "cpu"];
/** A cgroup that limits its children can hold no process itself, so its processes move to this child. */
const LEAF = "reins-owner";
const MOVES_MAX = 5;
const CPU_PERIOD_US = 100_000;
const CPU_QUOTA_US_MIN = 1000;

export interface Cgroup {
  /** What comes before a command to run it there. */
  entering: string[];
  /** Once it is empty. */
  remove(): void;
}

const wordsIn = (folder: string, name: string): string[] =>
  readFileSync(join(folder, name), "utf8").split(/\s+/).filter(Boolean);
const write = (folder: string, name: string, text: string): void =>
  writeFileSync(join(folder, name), text, { flag: "r+" });

let parent: Promise<string | undefined> | undefined;

/** Undefined if there is no limit, or no cgroup to be had. The keepers' sampling holds either way. */
export async function cgroupFor(limits: EngineRequest["limits"]): Promise<Cgroup | undefined> {
  const { cpus, bytes, threads } = kernelLimits(limits);
  if (!cpus && !bytes && !threads) return undefined;
  parent ??= prepareParent().catch(() => undefined);
  const above = await parent;
  if (above === undefined) return undefined;
  const folder = join(above, looseName());
  mkdirSync(folder);
  const settings = {
    "memory.max": bytes && String(Math.ceil(bytes)),
    "memory.swap.max": bytes && "0",
    "pids.max": threads && String(threads),
    "cpu.max": cpus && `${Math.max(Math.ceil(cpus * CPU_PERIOD_US), CPU_QUOTA_US_MIN)} ${CPU_PERIOD_US}`,
  };
  // Not every controller need be delegated, and the kernel refuses a number that is beyond what it could give.
  for (const [name, text] of Object.entries(settings)) if (text) attempt(() => write(folder, name, text));
  return {
    entering: ["/bin/sh", "-c", 'echo 0 > "$0/cgroup.procs" && exec "$@"', folder],
    remove: () => attempt(() => rmdirSync(folder)),
  };
}

/** It rejects if the cgroup is not this user's to change. */
async function prepareParent(): Promise<string | undefined> {
  const [, path] = /^0::(\/.*)$/m.exec(readFileSync("/proc/self/cgroup", "utf8")) ?? [];
  if (!path || path.startsWith("/..") || statfsSync(ROOT).type !== CGROUP2_TYPE) return undefined;
  const folder = join(ROOT, basename(path) === LEAF ? dirname(path) : path);
  // Where systemd runs, a cgroup that can be written may still be systemd's.
  if (existsSync("/run/systemd/system")) await runTool([sandboxProgram(), "delegated", folder]);
  const wanted = wordsIn(folder, "cgroup.controllers").filter((name) => CONTROLLERS.includes(name));
  if (wanted.length === 0) return undefined;
  // Only the machine's root has no type, and that may hold processes.
  if (existsSync(join(folder, "cgroup.type"))) vacate(folder);
  write(folder, "cgroup.subtree_control", wanted.map((name) => `+${name}`).join(" "));
  for (const name of readdirSync(folder).filter(isAbandoned)) attempt(() => rmdirSync(join(folder, name)));
  return folder;
}

/** The limits that held for those processes still hold. One may fork meanwhile. */
function vacate(folder: string): void {
  const leaf = join(folder, LEAF);
  mkdirSync(leaf, { recursive: true });
  for (let round = 0; round < MOVES_MAX; round++)
    for (const pid of wordsIn(folder, "cgroup.procs")) attempt(() => write(leaf, "cgroup.procs", pid));
}

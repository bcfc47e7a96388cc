import type { EngineName } from "../../recipe/sandbox-settings.js";
import { engineNames, USER_RANGE_STEP, workingEngine } from "../../sandboxes/engines.js";
import { requireKeeper } from "../../tree/keeper.js";
import type { Limits } from "../../tree/limits.js";
import type { Cause, Outcome, Ownership } from "../../tree/outcome.js";
import { spawn } from "../../tree/spawn.js";
import { canEscape } from "./escape-trial.js";

interface Finding {
  /** `limited` is how this system is; a `problem` stops Reins from keeping a promise. */
  status: "ok" | "limited" | "problem";
  detail: string;
}

export type Check = Finding & { name: string };

export interface Diagnosis {
  ownership: Ownership | null;
  checks: Check[];
}

const OWNERSHIP_MEANING: Record<Ownership, string> = {
  subreaper: "every orphan returns to the tree's keeper",
  "job-object": "every descendant is born inside the tree's job",
  "process-group": "a process that starts a new group or session escapes",
};
const STAY_ALIVE = "setTimeout(() => {}, 2000)";

/** Really starts and stops trees. */
export async function diagnose(): Promise<Diagnosis> {
  const checks: Check[] = [];
  const check = async (name: string, work: () => Promise<Finding>): Promise<void> => {
    const failed = (error: Error): Finding => ({ status: "problem", detail: error.message });
    checks.push({ name, ...(await work().catch(failed)) });
  };

  const keeper = requireKeeper();
  await check("keeper", async () => ({ status: "ok", detail: (await keeper).path }));
  const ownership = await keeper.then(
    (found) => found.ownership,
    () => null,
  );
  if (ownership) {
    const status = ownership === "process-group" ? "limited" : "ok";
    checks.push({ name: "ownership", status, detail: `${ownership}: ${OWNERSHIP_MEANING[ownership]}` });
    await check("escape", () => checkEscape(ownership));
    const allocate = `globalThis.held = Buffer.alloc(2 ** 28, 1); ${STAY_ALIVE}`;
    await check("memory limit", () => checkLimit("memory", { memoryBytesMax: 2 ** 27 }, allocate));
    const fork = `require("child_process").spawn(process.execPath, ["-e", "${STAY_ALIVE}"])`;
    await check("process limit", () => checkLimit("processes", { processesMax: 1 }, fork));
    await check("accounting", checkAccounting);
    for (const name of engineNames()) await check(name, () => checkEngine(name));
  }
  await check("store", checkStore);
  return { ownership, checks };
}

async function checkEscape(ownership: Ownership): Promise<Finding> {
  if (!(await canEscape()))
    return { status: "ok", detail: "a detached, orphaned grandchild ended with its tree" };
  const detail = "a detached grandchild outlived its tree";
  return ownership === "process-group"
    ? { status: "limited", detail: `${detail}. Run agents that daemonise on Linux, or in a Linux container.` }
    : { status: "problem", detail: `${detail}. Do not rely on Reins here, and report this system.` };
}

const runNode = async (script: string, limits: Limits): Promise<Outcome> =>
  (await spawn(process.execPath, ["-e", script], { ...limits, stdio: "ignore", timeoutMs: 30_000 })).done;

async function checkLimit(cause: Cause, limits: Limits, script: string): Promise<Finding> {
  const outcome = await runNode(script, limits);
  if (outcome.cause !== cause) return { status: "limited", detail: "not enforced here. Rely on --timeout." };
  return {
    status: "ok",
    detail: outcome.ownership === "job-object" ? "enforced by the job" : "enforced by sampling",
  };
}

async function checkAccounting(): Promise<Finding> {
  const { cpuMs, peakMemoryBytes } = await runNode("0", {});
  return cpuMs === null || peakMemoryBytes === null
    ? { status: "limited", detail: "this system reports no CPU time or peak memory, so they are null" }
    : { status: "ok", detail: "CPU time and peak memory are reported" };
}

/** Everything but a sandbox works without one. */
async function checkEngine(name: EngineName): Promise<Finding> {
  try {
    const { hasUsers, sharesFiles } = await workingEngine(name);
    if (!sharesFiles)
      return { status: "ok", detail: "shares no files with this machine, so its sandboxes need an image" };
    if (hasUsers) return { status: "ok", detail: "ran a stage in a sandbox" };
    return {
      status: "limited",
      detail: `runs sandboxes, but no Harbor task, since it maps one user. ${USER_RANGE_STEP}`,
    };
  } catch (error) {
    return { status: "limited", detail: `makes no sandboxes. ${(error as Error).message}` };
  }
}

async function checkStore(): Promise<Finding> {
  try {
    const { default: Database } = await import("better-sqlite3");
    const database = new Database(":memory:");
    const version = database.prepare("SELECT sqlite_version()").pluck().get();
    database.close();
    return { status: "ok", detail: `SQLite ${version}` };
  } catch (error) {
    const [reason] = (error as Error).message.split("\n");
    return {
      status: "problem",
      detail: `SQLite does not load (${reason}). Install Reins again; on Node 20 that needs a C++ compiler.`,
    };
  }
}

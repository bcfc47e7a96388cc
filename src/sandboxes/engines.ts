import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { BadInputError } from "../errors/bad-input.js";
import {
  ENGINE_NAMES,
  type EngineName,
  isEngineName,
  type SandboxSettings,
} from "../recipe/sandbox-settings.js";
import { attempt } from "../scope/attempt.js";
import { messageOf } from "../scope/message.js";
import { BUBBLEWRAP } from "./bubblewrap/engine.js";
import { DOCKER, PODMAN } from "./container/engine.js";
import type { Engine, EngineKind } from "./engine.js";
import { FirstProcess } from "./first-process.js";
import { newSandboxFolder, removeFolder } from "./folders.js";
import { INSIDE, sandboxProgramFor } from "./layout.js";
import { Network } from "./network/network.js";
import { ownEngine } from "./own-engine/engine.js";
import { findProgram, runTool } from "./tool.js";

export const ENGINES: Record<EngineName, EngineKind> = {
  bubblewrap: BUBBLEWRAP,
  podman: PODMAN,
  docker: DOCKER,
};

/** Each of these settings, at that value, keeps plain users from making user namespaces. */
const RESTRICTIONS = [
  { setting: "kernel.apparmor_restrict_unprivileged_userns", bad: "1", good: 0 },
  { setting: "kernel.unprivileged_userns_clone", bad: "0", good: 1 },
  { setting: "user.max_user_namespaces", bad: "0", good: 65_536 },
];
export const USER_RANGE_STEP =
  "Give yourself a range of users: install uidmap, and run `sudo usermod --add-subuids 100000-165535 --add-subgids 100000-165535 $USER`.";

const tried = new Map<EngineName, Promise<Engine>>();

/** The engines that may be used, best first. */
export function engineNames(): EngineName[] {
  const listed = process.env.REINS_ENGINES?.split(",").map((name) => name.trim());
  return listed?.flatMap((name) => ENGINE_NAMES.filter((known) => known === name)) ?? [...ENGINE_NAMES];
}

/** An engine that has really run a stage here. Otherwise the error says what mends it. */
export function workingEngine(name: EngineName): Promise<Engine> {
  const engine = tried.get(name) ?? tryOut(name);
  tried.set(name, engine);
  return engine;
}

/** For a restart, which only removes what is left. An engine of the user's own leaves nothing. */
export async function engineToForget(
  name: string,
  namespace = "",
): Promise<Pick<Engine, "forget" | "empty">> {
  if (isEngineName(name)) return workingEngine(name);
  const { forgetPods } = await import("./kubernetes/engine.js");
  return { forget: (folders) => forgetPods(namespace, folders) };
}

export async function chooseEngine(settings: SandboxSettings, needsUsers = false): Promise<Engine> {
  const { engine: wanted } = settings;
  // Loaded only now, because a cluster's client would slow the start of every other run.
  if (wanted === "kubernetes") return (await import("./kubernetes/engine.js")).kubernetes(settings);
  if (wanted !== undefined && !isEngineName(wanted)) return ownEngine(resolve(wanted), settings);
  const problems: string[] = [];
  for (const name of wanted ? [wanted] : engineNames()) {
    const engine = await workingEngine(name).catch(
      (error) => void problems.push(`${name}: ${messageOf(error)}`),
    );
    if (engine && (engine.hasUsers || !needsUsers)) return engine;
    if (engine) problems.push(`${name}: it can map only one user, so apt would fail. ${USER_RANGE_STEP}`);
  }
  throw new BadInputError(
    `No sandbox can be made here, so nothing was run.\n${problems.map((line) => `  ${line}\n`).join("")}` +
      "To run on this machine with no sandbox, add --no-sandbox.",
  );
}

async function tryOut(name: EngineName): Promise<Engine> {
  const { program, debianPackage, hasDaemon, make } = ENGINES[name];
  if (process.platform === "linux") sandboxProgramFor(process.arch);
  else if (!hasDaemon) throw new Error("It needs Linux.");
  if (!findProgram(program))
    throw new Error(
      `It is not installed. Run \`sudo apt install ${debianPackage}\`, or your system's like of that.`,
    );
  try {
    const engine = await make();
    if (engine.sharesFiles) await runTrialStage(engine);
    return engine;
  } catch (cause) {
    const read = (path: string): string | undefined => attempt(() => readFileSync(path, "utf8").trim());
    throw new Error(`${messageOf(cause).replace(/\.$/, "")}. ${remedyFor(name, read, messageOf(cause))}`, {
      cause,
    });
  }
}

async function runTrialStage(engine: Engine): Promise<void> {
  const folder = newSandboxFolder();
  const first = new FirstProcess({ engine, folder, mounts: [], network: new Network() });
  try {
    await first.start();
    const { spawn } = first.launcher({ mounts: [], cwd: "/" });
    await runTool([INSIDE.program, "read", "/proc/self/comm"], { spawn });
  } finally {
    await first.stop();
    await removeFolder(folder, engine);
  }
}

export function remedyFor(name: EngineName, read: (path: string) => string | undefined, said = ""): string {
  if (said.includes("cgroups in hybrid mode"))
    return 'Boot with `systemd.unified_cgroup_hierarchy=1`, or set `runtime = "runc"` in containers.conf.';
  const { advice, hasDaemon } = ENGINES[name];
  if (hasDaemon) return advice;
  for (const { setting, bad, good } of RESTRICTIONS) {
    if (read(`/proc/sys/${setting.replace(".", "/")}`) !== bad) continue;
    return `This system restricts user namespaces. Run \`sudo sysctl -w ${setting}=${good}\`, and put that setting in /etc/sysctl.d to keep it.`;
  }
  if (read("/.dockerenv") !== undefined || read("/run/.containerenv") !== undefined)
    return "This is a container: start it with `--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined`.";
  return advice;
}

// Started and found without Reins, so that the run's evidence shares nothing with what it judges.
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync, readdirSync, readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

const CLI = fileURLToPath(new URL("../dist/cli/main.js", import.meta.url));

const EXIT_USAGE = 2;

const isAlive = ({ exitCode, signalCode }: ChildProcess): boolean => exitCode === null && signalCode === null;

/** A `reins` command that can be ended and started again. */
export class Daemon {
  /** Times that it ended without having been told to. */
  crashes = 0;
  #child: ChildProcess | undefined;
  readonly #told = new WeakSet<ChildProcess>();
  #mayRefuseToStart = false;

  constructor(
    private readonly args: readonly string[],
    private readonly logFile: string,
    private readonly env: NodeJS.ProcessEnv,
  ) {}

  get pid(): number | undefined {
    return this.#child && isAlive(this.#child) ? this.#child.pid : undefined;
  }

  start(): void {
    const log = openSync(this.logFile, "a");
    const child = spawn(process.execPath, [CLI, ...this.args, "--die-with-parent"], {
      stdio: ["ignore", log, log],
      env: this.env,
    });
    closeSync(log);
    this.#mayRefuseToStart = false;
    this.#child = child.on("exit", (status) => {
      if (this.#told.has(child)) return;
      if (!this.#mayRefuseToStart || status !== EXIT_USAGE) this.crashes++;
      this.start();
    });
  }

  /** A controller tries a sandbox as it starts, and rightly refuses to go on if that one is killed. */
  noteLostKeeper(): void {
    this.#mayRefuseToStart = true;
  }

  freeze(isFrozen: boolean): void {
    this.#child?.kill(isFrozen ? "SIGSTOP" : "SIGCONT");
  }

  async end(signal: "SIGKILL" | "SIGTERM"): Promise<void> {
    const child = this.#child;
    if (!child || !isAlive(child)) return;
    this.#told.add(child);
    child.kill(signal);
    await once(child, "exit");
  }
}

function readProc(pid: number | string, file: string): string {
  try {
    return readFileSync(`/proc/${pid}/${file}`, "utf8");
  } catch {
    return "";
  }
}

const childrenOf = (pid: number): number[] =>
  readProc(pid, `task/${pid}/children`).split(" ").filter(Boolean).map(Number);

/** For a pid read an instant ago below this run's own child, which leaves no time for it to be used again. */
function kill(pid: number): boolean {
  try {
    return process.kill(pid, "SIGKILL");
  } catch {
    return false;
  }
}

/** Kills a controller's keepers and its fork server, which is their parent. Each returns false if it could not. */
export class KeeperKiller {
  #lastKilled = 0;

  constructor(private readonly controller: Daemon) {}

  killKeeper(pick: (pids: number[]) => number): boolean {
    const keepers = this.#servers().flatMap(childrenOf);
    if (keepers.length === 0) return false;
    this.#lastKilled = pick(keepers);
    this.controller.noteLostKeeper();
    return kill(this.#lastKilled);
  }

  /** Never while it is clearing up after a killed keeper: the death of both is outside the promise. */
  killServer(): boolean {
    const [server] = this.#servers();
    if (server === undefined || readProc(this.#lastKilled, "stat") !== "") return false;
    const children = childrenOf(server);
    const hasOrphans = children.some((pid) => readProc(pid, "comm") !== readProc(server, "comm"));
    // A list that changes while it is read can lack an entry.
    return !hasOrphans && String(children) === String(childrenOf(server)) && kill(server);
  }

  #servers(): number[] {
    const { pid } = this.controller;
    return pid === undefined ? [] : childrenOf(pid);
  }
}

/** The rollouts that have a live process, by a scan for the mark. */
export function rolloutsWithProcesses(mark: string): string[] {
  const pattern = new RegExp(`${mark}[\\0 ]0\\.(\\d+)`);
  return readdirSync("/proc")
    .filter((name) => /^\d+$/.test(name))
    .flatMap((pid) => pattern.exec(readProc(pid, "cmdline"))?.[1] ?? []);
}

/** Look-alikes of the agents and of what they leave, in the controllers' own process group and outside it. */
export function startBystanders(mark: string): { signalled(): number; end(): void } {
  const watchful = "trap 'exit 1' HUP INT QUIT TERM CONT USR1 USR2; read _";
  const bystanders = [false, true].flatMap((detached) => [
    spawn("sh", ["-c", watchful], { detached }),
    spawn("sleep", [mark, "3600"], { detached, stdio: "ignore" }),
  ]);
  const isStopped = ({ pid = 0 }: ChildProcess): boolean => /^State:\s+T/m.test(readProc(pid, "status"));
  return {
    signalled: () => bystanders.filter((child) => !isAlive(child) || isStopped(child)).length,
    end() {
      for (const child of bystanders) child.kill("SIGKILL");
    },
  };
}

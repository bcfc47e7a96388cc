import { spawn } from "node:child_process";
import { once } from "node:events";
import { connect, type Socket } from "node:net";
import type { Duplex } from "node:stream";
import {
  CONTROL_STDIO,
  type ForkServer,
  type Keeper,
  keeperFailure,
  requireKeeper,
  UNUSED_STDIO,
} from "./keeper.js";
import type { Cause } from "./outcome.js";
import type { Stdio } from "./stdio.js";

/** The way to one keeper process. */
export interface Link extends Connection {
  readonly keeper: Keeper;
  /** It is then Linux's, whatever this system is. */
  readonly isInSandbox?: boolean;
  /** How much longer its answers may take, over a connection that can drop. */
  readonly patienceMs?: number;
  /** Once the keeper is gone: the limit for which the whole sandbox was ended, with the tree in it. */
  limitPassed?(): Cause | undefined;
}

interface Connection {
  readonly control: Duplex & Partial<Pick<Socket, "ref" | "unref">>;
  /** Whether it can take another tree once its own is empty. */
  readonly isReusable: boolean;
  /** The owner's end of each pipe that was made with it. */
  readonly pipes: readonly (Duplex | undefined)[];
  /**
   * Ends the tree without the keeper's help, as far as the system allows. The channel stays readable.
   * A stopped keeper is woken only once it can see the hang-up, or it would still carry out a waiting start.
   */
  abandon(): void;
  /** The last resort, when even that brought no answer. */
  kill(): void;
}

/**
 * A forked keeper's pipes are opened as files and closed as sockets. A worker thread, which notes only the
 * first, would close their numbers again as it ends, when another thread may have them.
 */
export const canUseServer = (stdio: readonly Stdio[]): boolean =>
  !stdio.includes("pipe") || process.getBuiltinModule("node:worker_threads").isMainThread;

export async function openLink(stdio: readonly Stdio[]): Promise<Link> {
  for (let tries = 1; ; tries++) {
    const keeper = await requireKeeper();
    const { path } = keeper;
    const server = canUseServer(stdio) ? keeper.server : undefined;
    try {
      return { ...(await (server ? forkKeeper(server) : spawnKeeper(path, stdio))), keeper };
    } catch (error) {
      // The server has died, and nothing was asked of it, so asking a new one cannot launch twice.
      const isServerGone = (error as NodeJS.ErrnoException).code === "ECONNREFUSED";
      if (isServerGone) server?.retire();
      if (!isServerGone || tries > 1) throw keeperFailure(path, error as NodeJS.ErrnoException);
    }
  }
}

async function forkKeeper(server: ForkServer): Promise<Connection> {
  const control = connect(server.address);
  await once(control, "connect");
  return {
    control,
    isReusable: true,
    pipes: [],
    abandon() {
      server.forget();
      control.end(() => server.retire());
    },
    kill() {},
  };
}

async function spawnKeeper(path: string, stdio: readonly Stdio[]): Promise<Connection> {
  const streams = stdio.map((kind, fd) => (kind === "inherit" ? fd : kind === "pipe" ? kind : "ignore"));
  const child = spawn(path, ["keep"], {
    stdio: [...UNUSED_STDIO, CONTROL_STDIO, ...streams],
    windowsHide: true,
  });
  await once(child, "spawn");
  child.on("error", () => {}).unref();
  const [control, ...pipes] = child.stdio.slice(3) as [Socket, ...(Socket | null)[]];
  const kill = (): void => void child.kill("SIGKILL");
  return {
    control,
    isReusable: false,
    pipes: pipes.map((pipe) => pipe ?? undefined),
    abandon() {
      // A job ends with its keeper. Other trees do not, so their keepers get a last chance.
      if (process.platform === "win32") return kill();
      control.end(() => child.kill("SIGCONT"));
    },
    kill,
  };
}

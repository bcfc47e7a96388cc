import { spawn } from "node:child_process";
import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { CONTROL_STDIO, type ForkServer, keeperFailure, requireKeeper, UNUSED_STDIO } from "./keeper.js";
import type { Ownership } from "./outcome.js";
import type { Stdio } from "./stdio.js";

/** The way to one tree's keeper. */
export interface Link extends Connection {
  readonly ownership: Ownership;
}

interface Connection {
  readonly control: Socket;
  /** The owner's end of each standard stream that is a pipe. */
  readonly pipes: (Socket | undefined)[];
  /** Ends the tree without the keeper's help, as far as the system allows. The channel stays readable. */
  abandon(): void;
  /** The last resort, when even that brought no answer. */
  kill(): void;
}

export async function openLink(stdio: readonly Stdio[]): Promise<Link> {
  for (let tries = 1; ; tries++) {
    const { path, server, ownership } = await requireKeeper();
    try {
      return { ...(await (server ? forkKeeper(server) : spawnKeeper(path, stdio))), ownership };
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
    pipes: [],
    abandon() {
      control.end();
      server.retire();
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
    pipes: pipes.map((pipe) => pipe ?? undefined),
    abandon() {
      // A job ends with its keeper. A process group does not, so its keeper gets a last chance.
      if (process.platform === "win32") return kill();
      control.end();
      child.kill("SIGCONT");
    },
    kill,
  };
}

import { type ChildProcess, spawn } from "node:child_process";
import type { Socket } from "node:net";
import { within } from "../scope/deadline.js";
import { KeeperError } from "./errors.js";
import { keeperPath } from "./keeper-path.js";
import { OWNERSHIPS, type Ownership } from "./outcome.js";
import { PROTOCOL_VERSION } from "./protocol.js";

export interface Keeper {
  readonly path: string;
  readonly ownership: Ownership;
  /** Where keepers are forked from a server. Elsewhere, Node starts one for each tree. */
  readonly server?: ForkServer;
}

export interface ForkServer {
  readonly address: string;
  /** Later trees get a new server. */
  forget(): void;
  /** Forgets it, and lets it end with the last of its own trees. */
  retire(): void;
}

/** Starting, on a busy machine, and then being late. */
export const HANDSHAKE_MS = 10_000;
const HELLO = new RegExp(`^hello (\\d+) (${OWNERSHIPS.join("|")})(?: ([a-z]+))?\n`);

let current: { identity: string; keeper: Promise<Keeper> } | undefined;

/** Proves that processes can be launched, or rejects with a `KeeperError` that says what to do. */
export async function requireKeeper(): Promise<Keeper> {
  // A server forked before the owner dropped its privileges would hand them back.
  const identity = `${process.geteuid?.()} ${process.getegid?.()} ${process.env.REINS_KEEPER}`;
  if (current?.identity !== identity) {
    const path = keeperPath();
    current?.keeper.then(({ server }) => server?.retire()).catch(() => {});
    const forget = (): void => {
      if (current === entry) current = undefined;
    };
    const entry = { identity, keeper: greet(path, forget) };
    entry.keeper.catch(forget);
    current = entry;
  }
  return current.keeper;
}

async function greet(path: string, forget: () => void): Promise<Keeper> {
  let child: ChildProcess | undefined;
  try {
    // The fork server holds the owner's streams for trees that inherit them.
    const owned = process.platform === "linux" ? [0, 1, 2] : [];
    child = spawn(path, ["hello"], { stdio: [...UNUSED_STDIO, CONTROL_STDIO, ...owned], windowsHide: true });
    const line = await within(HANDSHAKE_MS, "its greeting", firstLine(child));
    const [, version, ownership, name] = HELLO.exec(line) ?? [];
    if (line.startsWith("unusable ")) throw new UnusableHere(line.slice("unusable ".length).trim());
    if (!version) throw new Error("it is not a Reins keeper");
    if (Number(version) !== PROTOCOL_VERSION) {
      throw new Error(`it speaks protocol ${version}, and this Reins speaks ${PROTOCOL_VERSION}`);
    }
    const server = name === undefined ? undefined : forkServer(child, name, forget);
    if (!server) child.stdio[3]?.destroy();
    return { path, ownership: ownership as Ownership, server };
  } catch (error) {
    child?.stdio?.[3]?.destroy();
    if (child?.pid) child.kill("SIGKILL");
    throw keeperFailure(path, error as NodeJS.ErrnoException);
  }
}

export const UNUSED_STDIO = ["ignore", "ignore", "ignore"] as const;
/** A plain pipe, except on Windows, where the keeper must be able to write while it waits to read. */
export const CONTROL_STDIO = "overlapped";

class UnusableHere extends Error {}

function firstLine(child: ChildProcess): Promise<string> {
  return new Promise((resolve, reject) => {
    child.on("error", reject);
    if (!child.pid) return;
    let text = "";
    (child.stdio[3] as Socket)
      .setEncoding("utf8")
      .on("data", (chunk: string) => {
        text = (text + chunk).slice(0, 1024);
        if (text.includes("\n") || text.length === 1024) resolve(text);
      })
      .on("error", reject)
      .on("close", () => resolve(text));
  });
}

function forkServer(child: ChildProcess, name: string, forget: () => void): ForkServer {
  const control = child.stdio[3] as Socket;
  child.unref();
  control.unref().on("close", forget);
  return {
    address: `\0${name}`,
    forget,
    retire() {
      forget();
      control.destroy();
      // It may have been stopped. This signals Node's own unreaped child, or nothing.
      child.kill("SIGCONT");
    },
  };
}

export function keeperFailure(path: string, cause: NodeJS.ErrnoException): KeeperError {
  const failure = (text: string): KeeperError => new KeeperError(text, { cause });
  if (cause instanceof UnusableHere) {
    return failure(
      `Reins cannot own processes here: ${cause.message}. Run it on a system without that limit.`,
    );
  }
  if (["EAGAIN", "EMFILE", "ENFILE", "ENOMEM"].includes(cause.code ?? "")) {
    return failure(
      `The keeper could not start, for lack of processes, descriptors or memory (${cause.code}). Raise the limit, or run less at once.`,
    );
  }
  const problem = cause.code === "ENOENT" ? "is missing" : `does not work (${cause.code ?? cause.message})`;
  const remedy = process.env.REINS_KEEPER
    ? "Point REINS_KEEPER at the keeper of this version of Reins, or unset it."
    : "Reinstall reins, or run `npm run build` in its checkout; a bundled program must set REINS_KEEPER.";
  return failure(`The keeper at ${path} ${problem}, so nothing can be started. ${remedy}`);
}

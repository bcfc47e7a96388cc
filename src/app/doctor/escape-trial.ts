import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { within } from "../../scope/deadline.js";
import { spawn } from "../../tree/spawn.js";

const TRIAL_MS_MAX = 30_000;
const HANG_UP_MS_MAX = 2000;

/** The root starts a child, which starts a detached grandchild and exits. That one lives while connected. */
const FAMILY = `
  const [generation, port] = process.argv.slice(1).map(Number);
  const next = (detached) => require("child_process")
    .spawn(process.execPath, [...process.execArgv, generation + 1, port], { detached, stdio: "ignore", windowsHide: true });
  if (generation === 0) next(false).on("exit", () => process.stdout.write("orphaned")), process.stdin.resume();
  if (generation === 1) next(true).unref();
  if (generation === 2) require("net").connect(port, "127.0.0.1").resume();`;

/** Judged by the grandchild's connection, which owes nothing to what the keeper says. */
export async function canEscape(): Promise<boolean> {
  const server = createServer().listen(0, "127.0.0.1");
  let connection: Socket | undefined;
  try {
    await once(server, "listening");
    const connected = once(server, "connection");
    const { port } = server.address() as AddressInfo;
    await using tree = await spawn(process.execPath, ["-e", FAMILY, "0", String(port)], { graceMs: 500 });
    const orphaned = once(tree.stdout as NodeJS.ReadableStream, "data");
    const [[socket]] = await within(
      TRIAL_MS_MAX,
      "Starting the trial tree",
      Promise.all([connected, orphaned]),
    );
    connection = (socket as Socket).on("error", () => {}).resume();
    const hungUp = new Promise<boolean>((resolve) => connection?.on("close", () => resolve(true)));
    await tree.stop();
    return !(await within(HANG_UP_MS_MAX, "Hanging up", hungUp).catch(() => false));
  } finally {
    connection?.destroy();
    server.close();
  }
}

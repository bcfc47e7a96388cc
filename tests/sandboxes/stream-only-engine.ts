import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { INSIDE } from "../../src/sandboxes/layout.js";
import { lastWordsOf, runTool } from "../../src/sandboxes/tool.js";

const CAPABILITIES = ["SYS_ADMIN", "SYS_PTRACE", "AUDIT_WRITE", "SYS_CHROOT", "NET_ADMIN", "NET_RAW"].map(
  (name) => `--cap-add=${name}`,
);

/** podman as if it were on another machine: nothing is mounted, and only a program's stdin and stdout connect the two. */
export function streamOnlyEngine() {
  const engine = {
    name: "podman",
    hasUsers: true,
    sharesFiles: false,
    limitsCpus: true,
    canAttach: true,
    start,
  };
  async function start({ image, mounts, command: [program, ...args] }) {
    if (mounts.length > 0) throw new Error("it was asked for a mount");
    const name = `reins-${randomUUID()}`;
    const options = ["-i", "--rm", `--name=${name}`, "--network=none", "--log-driver=none", ...CAPABILITIES];
    const first = spawn("podman", ["run", ...options, `--entrypoint=${program}`, image.id, ...args]);
    const ended = new Promise((resolve) => first.on("exit", resolve)).then(lastWordsOf(first.stderr));
    let client = first;
    engine.drop = () => client.kill("SIGKILL");
    async function attach() {
      if (!(await runTool(["podman", "ps", "--quiet", `--filter=name=${name}`])).trim()) return undefined;
      client = spawn("podman", ["exec", "-i", name, INSIDE.program, "attach"], {
        stdio: ["pipe", "pipe", "ignore"],
      });
      return client;
    }
    const stop = () => runTool(["podman", "rm", "--force", "--ignore", "--time=0", name]);
    return { connection: first, ended, attach, stop };
  }
  return Object.assign(engine, { measure: async () => 0 });
}

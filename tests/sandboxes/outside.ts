// A private network with nothing but loopback, in which a few ranges of addresses lead to servers of the tests' own.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";
import { lacks } from "../support/requires.js";
import { writeFiles } from "../support/sandbox.js";
import { scratchFolder } from "../support/scratch.js";

export const lacksRoot = lacks("root", process.getuid?.() === 0);

const HOSTS = "127.0.0.1 localhost mine.test\n203.0.113.5 far.test other.test\n10.9.0.5 office.test\n";
const PREPARE = `ip link set lo up; ip route add local 203.0.113.0/24 dev lo; ip route add local 10.9.0.0/24 dev lo
  mount --bind "$0/hosts" /etc/hosts; exec "$@"`;

/** Port 80 serves `folder`. What comes after `prefix` in a command runs in that network. */
export async function outside() {
  const folder = writeFiles(scratchFolder(), { hosts: HOSTS });
  chmodSync(folder, 0o755);
  const servers = [process.execPath, fileURLToPath(new URL("outside-servers.mjs", import.meta.url)), folder];
  const child = spawn("unshare", ["-nm", "sh", "-ec", PREPARE, folder, ...servers], {
    stdio: ["pipe", "pipe", "inherit"],
  });
  onTestFinished(() => void child.stdin.end());
  await once(child.stdout, "data");
  return { folder, prefix: ["nsenter", `--target=${child.pid}`, "--net", "--mount"] };
}

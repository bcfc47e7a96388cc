// node-owner.js METHOD TIMEOUT_MS SCRIPT: runs a shell script, and ends it as Node programs usually do.
import { spawn } from "node:child_process";

const [method, timeout, script] = process.argv.slice(2);
const args = ["-c", script];

if (method === "execa") {
  const { execa } = await import("execa");
  await execa("sh", args, {
    timeout: Number(timeout),
    forceKillAfterDelay: 500,
    stdio: "ignore",
    reject: false,
  });
} else {
  const { default: treeKill } = await import("tree-kill");
  const child = spawn("sh", args, { stdio: "ignore", detached: method === "group" });
  // SIGKILL, which is each method at its strongest.
  const kill = {
    child: () => child.kill("SIGKILL"),
    group: () => process.kill(-child.pid, "SIGKILL"),
    "tree-kill": () => treeKill(child.pid, "SIGKILL"),
  };
  setTimeout(kill[method], Number(timeout));
}

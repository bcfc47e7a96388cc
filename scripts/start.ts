import { spawnSync } from "node:child_process";
import { resolve } from "node:path";

const flags = ["-j", "4", "--timeout", "3s", "--hide", "answer", "--check", "node check.js"];
const files = ["--state", resolve(".reins"), "--out", resolve(".reins/example.jsonl")];
console.error("Running examples/basic. Some of its agents hang, crash or leave daemons, on purpose.\n");
const { status } = spawnSync(
  process.execPath,
  [resolve("dist/cli/main.js"), "run", "tasks.jsonl", ...flags, ...files, "--", "node", "agent.js"],
  { cwd: "examples/basic", stdio: "inherit" },
);
// Status 1 only says that some rollouts failed, which these are meant to.
process.exitCode = status === 1 ? 0 : (status ?? 1);
if (process.exitCode === 0) console.error("\nLook closer with `npx reins ps` or `npx reins view`.");

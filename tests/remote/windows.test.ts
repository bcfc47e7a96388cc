import { execFileSync } from "node:child_process";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { rewardIf, script } from "../harbor/rig.js";
import { busyboxIn, tarOf, writeFiles } from "../support/sandbox.js";
import { scratchFolder } from "../support/scratch.js";
import { lacksWindows, useWindows } from "../windows/rig.js";
import { isShort, lacksRemotes, namespaceWithRole } from "./rig.js";

/** Asks for its session's folder to be written to, and ends its turn. */
const ACP_AGENT = `
say() { printf '{"jsonrpc":"2.0",%s}\\n' "$1"; }
id() { echo "$line" | sed 's/.*"id":\\([0-9]*\\).*/\\1/'; }
read -r line; say '"id":'$(id)',"result":{"protocolVersion":1}'
read -r line; say '"id":'$(id)',"result":{"sessionId":"s"}'; cwd=$(echo "$line" | sed 's/.*"cwd":"\\([^"]*\\)".*/\\1/')
read -r line; say '"id":0,"method":"fs/write_text_file","params":{"sessionId":"s","path":"'$cwd'/done","content":""}'
read -r answer; say '"id":'$(id)',"result":{"stopReason":"end_turn"}'; cat >/dev/null`;

describe.skipIf(lacksRemotes || isShort || lacksWindows)("from Windows", { timeout: 600_000 }, () => {
  const [windows, space] = [useWindows(), namespaceWithRole()];

  async function run(files, args) {
    const image = `${space.settings.registry}/busybox:1`;
    execFileSync("podman", ["import", "-q", "-", image], { input: tarOf(busyboxIn(scratchFolder())) });
    execFileSync("podman", ["push", "-q", "--tls-verify=false", image]);
    cpSync("native/bin/linux-x64", join(windows.folder, "native/bin/linux-x64"), { recursive: true });
    const config = JSON.stringify(windows.windowsPath(space.env().KUBECONFIG));
    // Wine lacks keep-alive.
    const prelude = `process.env.KUBECONFIG = ${config}; require("net").Socket.prototype.setKeepAlive = function () { return this; };`;
    writeFiles(join(windows.folder, "project"), { "prelude.cjs": prelude, ...files });
    const reins = [
      "-r",
      "./prelude.cjs",
      "../dist/cli/main.js",
      "run",
      "--engine=kubernetes",
      `--namespace=${space.name}`,
    ];
    const { stdout, stderr } = await windows.run([...reins, `--image=${image}`, "--retries=0", ...args], {
      cwd: "project",
    });
    expect(stdout, stderr).not.toBe("");
    return JSON.parse(stdout);
  }

  test("a script runs in a pod, which hides its check from it, and its signal has Linux's name", async () => {
    const files = {
      "tasks.jsonl": "{}",
      "agent.sh": "cat grade.sh; pwd | cut -c-3; kill -USR1 $$",
      "grade.sh": "test -e tasks.jsonl",
    };
    expect(
      await run(files, ["tasks.jsonl", "--mount=.", "--check", "sh grade.sh", "--", "sh", "agent.sh"]),
    ).toMatchObject({
      ...{ reward: 1, output: "/z/\n" },
      outcome: { signal: "SIGUSR1" },
    });
  });

  test("an ACP agent solves a Harbor task", async () => {
    const files = {
      "acp.sh": ACP_AGENT,
      "tasks/one/task.toml": '[environment]\nworkdir = "/app"\n',
      "tasks/one/instruction.md": "Make the file done.\n",
      "tasks/one/solution/solve.sh": script("touch done"),
      "tasks/one/tests/test.sh": rewardIf("[ -e /app/done ]"),
    };
    const args = ["tasks", "--acp", "--permissions=allow", "--", "sh", "acp.sh"];
    expect(await run(files, args)).toMatchObject({ score: 1, stop_reason: "end_turn", error: null });
  });
});

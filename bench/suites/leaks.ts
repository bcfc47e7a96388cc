import { spawnSync } from "node:child_process";
import { setTimeout } from "node:timers/promises";
import { spawn } from "../../src/index.js";
import type { Tree } from "../../src/tree/tree.js";
import type { Figure } from "../figure.js";

/** Each leaves a `sleep` behind, by another route. */
const ESCAPES = {
  "a background job": "sleep 300 &",
  "a grandchild": "(sleep 300; :) &",
  "a job in its own group": "bash -mc 'sleep 300; :' &",
  "a new session": "setsid -w sleep 300 &",
  "an orphaned daemon": "setsid -f sleep 300",
  "an orphan under nohup": "(nohup sleep 300 &)",
  "a child that ignores SIGTERM": "(trap '' TERM; sleep 300; :) &",
  "a supervisor that restarts it": "setsid sh -c 'trap : TERM; for n in 1 2 3 4 5; do sleep 300; done' &",
};

const nodeOwner = (method: string) => (seconds: number, script: string) => [
  process.execPath,
  "bench/programs/node-owner.js",
  method,
  String(seconds * 1000),
  script,
];
const TOOLS: Record<string, (seconds: number, script: string) => string[]> = {
  "child.kill": nodeOwner("child"),
  "A group kill": nodeOwner("group"),
  execa: nodeOwner("execa"),
  "tree-kill": nodeOwner("tree-kill"),
  timeout: (seconds, script) => ["timeout", "-k", "0.5", String(seconds), "sh", "-c", script],
  "GNU parallel": (seconds, script) => [
    "parallel",
    "--null",
    "--timeout",
    String(seconds),
    "-q",
    "sh",
    "-c",
    ":::",
    script,
  ],
  Reins: (seconds, script) => [
    ...[process.execPath, "dist/cli/main.js", "exec", "--timeout", String(seconds), "--grace", "0.5"],
    ...["--", "sh", "-c", script],
  ],
};

async function count(tree: Tree, name: string): Promise<number> {
  const sample = await tree.inspect().catch(() => undefined);
  return sample?.processes.filter((process) => process.name === name).length ?? 0;
}

/** The tool runs inside an outer tree, which only watches, and afterwards cleans up what the tool did not. */
async function isCleanedUp(
  tool: (typeof TOOLS)[string],
  route: string,
  isOwnerKilled: boolean,
): Promise<boolean> {
  const [command = "", ...args] = tool(isOwnerKilled ? 300 : 2, `${route}\nexec tail -f /dev/null`);
  await using outer = await spawn(command, args, {
    stdio: "ignore",
    keepDescendants: true,
    graceMs: 0,
    timeoutMs: 30_000,
  });
  // GNU parallel runs a `sleep` of its own before it starts the job.
  for (let waits = 0; (await count(outer, "tail")) === 0 || (await count(outer, "sleep")) === 0; waits++) {
    if (waits > 500) throw new Error(`Nothing escaped from ${command} by: ${route}`);
    await setTimeout(20);
  }
  if (isOwnerKilled) process.kill(outer.pid, "SIGKILL");
  await outer.exited;
  await setTimeout(1000);
  return (await count(outer, "sleep")) === 0;
}

export async function* measure(): AsyncIterable<Figure> {
  const escapes = Object.entries(ESCAPES);
  for (const [toolName, tool] of Object.entries(TOOLS)) {
    const [program = ""] = tool(0, "");
    if (spawnSync(program, ["--version"]).error) {
      yield { name: toolName, skipped: `${program} is not installed` };
      continue;
    }
    for (const isOwnerKilled of [false, true]) {
      const results = await Promise.all(
        escapes.map(([, script]) => isCleanedUp(tool, script, isOwnerKilled)),
      );
      const leaked = escapes.filter((_, index) => !results[index]).map(([name]) => name);
      yield {
        name: `${toolName}, escapes ended ${isOwnerKilled ? "when it is itself killed" : "at a timeout"}`,
        value: escapes.length - leaked.length,
        unit: ` of ${escapes.length}`,
        detail: `left: ${leaked.length === escapes.length ? "all" : leaked.join(", ") || "none"}`,
      };
    }
  }
}

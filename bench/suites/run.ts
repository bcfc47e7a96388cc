import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { type Outcome, spawn } from "../../src/index.js";
import { type Figure, sideBySide } from "../figure.js";

const CLI = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));
const WIDTH = "4";
const TASKS = 2000;

const REINS = [process.execPath, CLI, "run", "tasks", "-j", WIDTH, "--out", "out.jsonl", "--", "true"];
const PEERS = [
  {
    name: "GNU parallel with --joblog",
    atLeast: 2.5,
    command: ["parallel", "-j", WIDTH, "--joblog", "log", "true"],
  },
  { name: "xargs -P", atLeast: 0.4, command: ["xargs", "-P", WIDTH, "-n", "1", "true"] },
];

/** Runs a command to its end in a new folder, with the numbers below `count` in `tasks` and on its stdin. */
async function runOver(count: number, [program = "", ...args]: string[], scratch: string): Promise<Outcome> {
  const cwd = mkdtempSync(join(scratch, "run-"));
  const file = join(cwd, "tasks");
  writeFileSync(file, Array.from({ length: count }, (_, n) => `${n}\n`).join(""));
  const tree = await spawn(program, args, { cwd, stdio: [{ file }, "ignore", "ignore"] });
  const outcome = await tree.done;
  if (outcome.exitCode !== 0) throw new Error(`${program} failed: ${JSON.stringify(outcome)}`);
  return outcome;
}

async function* besidePeers(scratch: string): AsyncGenerator<Figure> {
  const rateOf = (command: string[]) => async (): Promise<number> =>
    (1000 * TASKS) / Number((await runOver(TASKS, command, scratch)).durationMs);
  for (const { name: peer, command, atLeast } of PEERS) {
    const name = `reins run, ${TASKS} \`true\` tasks four wide, over ${peer}`;
    if (spawnSync(command[0] ?? "", ["--version"]).error) {
      yield { name, skipped: `${command[0]} is not installed` };
      continue;
    }
    const { ours, theirs } = await sideBySide(3, { ours: rateOf(REINS), theirs: rateOf(command) });
    const detail = `${ours.toFixed(0)} and ${theirs.toFixed(0)} tasks a second`;
    yield { name, value: ours / theirs, target: { atLeast }, detail };
  }
}

async function* atScale(scratch: string): AsyncGenerator<Figure> {
  const costOf = async (count: number): Promise<{ mebibytes: number; msEach: number }> => {
    const { peakMemoryBytes, durationMs } = await runOver(count, REINS, scratch);
    return { mebibytes: Number(peakMemoryBytes) / 2 ** 20, msEach: Number(durationMs) / count };
  };
  const [small, large] = [await costOf(10_000), await costOf(100_000)];
  yield {
    name: "peak memory at 100,000 tasks over 10,000",
    value: large.mebibytes / small.mebibytes,
    target: { atMost: 1.3 },
    detail: `${large.mebibytes.toFixed(0)} and ${small.mebibytes.toFixed(0)} MiB`,
  };
  yield {
    name: "time for each task at 100,000 tasks over 10,000",
    value: large.msEach / small.msEach,
    target: { atMost: 1.2 },
    detail: `${large.msEach.toFixed(2)} and ${small.msEach.toFixed(2)} ms`,
  };
}

export async function* measure(): AsyncGenerator<Figure> {
  // Removed only at the end: deleting one run's files would slow the disk under the next.
  const scratch = mkdtempSync(join(tmpdir(), "reins-bench-"));
  try {
    yield* besidePeers(scratch);
    yield* atScale(scratch);
  } finally {
    rmSync(scratch, { recursive: true });
  }
}

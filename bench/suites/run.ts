import { spawnSync } from "node:child_process";
import { mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Scope } from "../../src/index.js";
import { type Cost, costOf, REINS, scratchIn } from "../command.js";
import { type Figure, sideBySide } from "../figure.js";
import { KEY, startProgram, startServer } from "../gateway/servers.js";

const WIDTH = "4";
const TASKS = 2000;

const ARGUMENTS = ["run", "tasks", "-j", WIDTH, "--out", "out.jsonl", "--", "true"];
const LOCAL = [...REINS, ...ARGUMENTS];
const { REINS_BENCH_BASELINE } = process.env;
const PEERS = [
  {
    name: "GNU parallel with --joblog",
    atLeast: 2.5,
    command: ["parallel", "-j", WIDTH, "--joblog", "log", "true"],
  },
  { name: "xargs -P", atLeast: 0.55, command: ["xargs", "-P", WIDTH, "-n", "1", "true"] },
  ...(REINS_BENCH_BASELINE
    ? [{ name: "another build", atLeast: 1, command: [process.execPath, REINS_BENCH_BASELINE, ...ARGUMENTS] }]
    : []),
];

/** Runs a command in a new folder, with the numbers below `count` in `tasks` and on its stdin. */
function runOver(count: number, command: string[], scratch: string): Promise<Cost> {
  const cwd = mkdtempSync(join(scratch, "run-"));
  const file = join(cwd, "tasks");
  writeFileSync(file, Array.from({ length: count }, (_, n) => `${n}\n`).join(""));
  return costOf(command, { cwd, stdio: [{ file }, "ignore", "ignore"] });
}

async function ratioOf(
  name: string,
  commands: string[][],
  atLeast: number,
  scratch: string,
): Promise<Figure> {
  const rateOf =
    (command: string[] = []) =>
    async (): Promise<number> =>
      TASKS / (await runOver(TASKS, command, scratch)).seconds;
  const { ours, theirs } = await sideBySide(5, { ours: rateOf(commands[0]), theirs: rateOf(commands[1]) });
  const detail = `${ours.toFixed(0)} and ${theirs.toFixed(0)} tasks a second`;
  return { name, value: ours / theirs, target: { atLeast }, detail };
}

async function* besidePeers(scratch: string): AsyncGenerator<Figure> {
  for (const { name: peer, command, atLeast } of PEERS) {
    const name = `reins run, ${TASKS} \`true\` tasks four wide, over ${peer}`;
    if (spawnSync(command[0] ?? "", ["--version"]).error)
      yield { name, skipped: `${command[0]} is not installed` };
    else yield await ratioOf(name, [LOCAL, command], atLeast, scratch);
  }
}

async function throughGateway(scratch: string): Promise<Figure> {
  await using scope = new Scope();
  const at = ["--url", (await startServer(scope, "reins")).url, "--key", KEY];
  for (const _ of [1, 2])
    await startProgram(scope, "reins", "controller", [...at, "--agent", "t=true", "-j", WIDTH]);
  const remote = [...REINS, "run", "tasks", ...at, "--recipe", "t", "--out", "out.jsonl"];
  return await ratioOf(
    "the same on a gateway with two controllers, over one machine",
    [remote, LOCAL],
    0.5,
    scratch,
  );
}

async function* atScale(scratch: string): AsyncGenerator<Figure> {
  const [small, large] = [await runOver(10_000, LOCAL, scratch), await runOver(100_000, LOCAL, scratch)];
  yield {
    name: "peak memory at 100,000 tasks over 10,000",
    value: large.mebibytes / small.mebibytes,
    target: { atMost: 1.3 },
    detail: `${large.mebibytes.toFixed(0)} and ${small.mebibytes.toFixed(0)} MiB`,
  };
  yield {
    name: "time for each task at 100,000 tasks over 10,000",
    value: large.seconds / small.seconds / 10,
    target: { atMost: 1.2 },
    detail: `${(large.seconds / 100).toFixed(2)} and ${(small.seconds / 10).toFixed(2)} ms`,
  };
}

export async function* measure(): AsyncGenerator<Figure> {
  await using scope = new Scope();
  const scratch = scratchIn(scope);
  yield* besidePeers(scratch);
  yield await throughGateway(scratch);
  yield* atScale(scratch);
}

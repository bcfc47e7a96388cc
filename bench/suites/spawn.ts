import { spawn as bareSpawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { Scope, shutdown, spawn } from "../../src/index.js";
import type { Tree } from "../../src/tree/tree.js";
import { type Figure, sideBySide } from "../figure.js";

const TREES = 1000;
const IDLE_MS = 3000;

async function bare(): Promise<void> {
  const child = bareSpawn("/bin/echo", ["hi"], { stdio: ["ignore", "pipe", "ignore"] });
  child.stdout.resume();
  await once(child, "close");
}

async function owned(): Promise<void> {
  const tree = await spawn("/bin/echo", ["hi"], { stdio: ["ignore", "pipe", "ignore"] });
  tree.stdout?.resume();
  await tree.done;
}

async function perSecond(spawnOne: () => Promise<void>, width: number): Promise<number> {
  const startedAt = performance.now();
  let count = 0;
  const lane = async (): Promise<void> => {
    for (; performance.now() - startedAt < 1000; count++) await spawnOne();
  };
  await Promise.all(Array.from({ length: width }, lane));
  return (count * 1000) / (performance.now() - startedAt);
}

async function compare(name: string, width: number, atLeast: number): Promise<Figure> {
  const rates = await sideBySide(5, {
    bare: () => perSecond(bare, width),
    owned: () => perSecond(owned, width),
  });
  return {
    name: `Owned spawns over child_process.spawn, ${name}`,
    value: rates.owned / rates.bare,
    target: { atLeast },
    detail: `${rates.owned.toFixed(0)} and ${rates.bare.toFixed(0)} a second`,
  };
}

const sumOf = (pids: number[], file: string, pattern: RegExp): number =>
  pids
    .flatMap((pid) => [...readFileSync(`/proc/${pid}/${file}`, "utf8").matchAll(pattern)])
    .reduce((sum, [, amount]) => sum + Number(amount), 0);

async function* manyTrees(): AsyncIterable<Figure> {
  const scope = new Scope<Tree>();
  const start = (): Promise<Tree> => scope.start(() => spawn("sleep", ["300"], { stdio: "ignore" }));
  const trees = await Promise.all(Array.from({ length: TREES }, start));
  const keepers = trees.map(({ pid }) => sumOf([pid], "status", /^PPid:\s+(\d+)/gm));
  yield {
    name: `Private memory of each keeper, ${TREES} trees`,
    value: sumOf(keepers, "smaps_rollup", /^Private_\w+:\s+(\d+)/gm) / TREES,
    unit: " KiB",
    target: { atMost: 300 },
    detail: "mean",
  };
  const switches = (): number => sumOf(keepers, "status", /ctxt_switches:\s+(\d+)/g);
  await setTimeout(200);
  const before = switches();
  await setTimeout(IDLE_MS);
  yield {
    name: "Wake-ups of idle keepers",
    value: switches() - before,
    unit: "",
    target: { atMost: 0 },
    detail: `in ${IDLE_MS} ms`,
  };

  const startedAt = performance.now();
  await shutdown(scope);
  const detail = `in ${(performance.now() - startedAt).toFixed(0)} ms`;
  const outcomes = await Promise.all(trees.map((tree) => tree.done));
  const value = outcomes.filter(({ clean }) => clean).length;
  yield {
    name: "Trees that one shutdown confirmed empty",
    value,
    unit: "",
    target: { atLeast: TREES },
    detail,
  };
}

export async function* measure(): AsyncIterable<Figure> {
  yield await compare("one at a time", 1, 1);
  yield await compare("eight wide", 8, 1.5);
  yield* manyTrees();
  const ballast = Buffer.alloc(2 ** 30, 1);
  yield await compare(`from a host holding ${ballast.length / 2 ** 30} GiB`, 1, 10);
  ballast.fill(0, 0, 1);
}

import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout } from "node:timers/promises";
import { chromium } from "playwright-core";
import { request } from "undici";
import { Scope, spawn, type Tree } from "../../src/index.js";
import { type Figure, sideBySide } from "../figure.js";
import { residentMebibytes, serveHistories } from "../gateway/history.js";
import { KEY, requestsPerSecond, type Server } from "../gateway/servers.js";

const TASKS = 2000;
const READS = {
  "The overview": "overview",
  "A page of the list": "rollouts",
  "A page of timeouts, by reward": "rollouts?cause=timeout&sort=lowest-reward",
};

/** The gateway's highest memory while one reader exports everything, or stalls after asking. */
async function peakWhileExporting(server: Server, stalls: boolean): Promise<number> {
  const { body } = await request(`${server.url}/api/reins/export`, {
    headers: { authorization: `Bearer ${KEY}` },
  });
  let isOver = false;
  const reading = (stalls ? setTimeout(5000) : body.dump({ limit: Number.MAX_SAFE_INTEGER })).then(() => {
    isOver = true;
  });
  let peak = 0;
  for (; !isOver; await setTimeout(100)) peak = Math.max(peak, await residentMebibytes(server));
  await reading;
  body.on("error", () => {}).destroy();
  return peak;
}

async function* atScale(): AsyncIterable<Figure> {
  await using scope = new Scope();
  const [small, large] = await serveHistories(scope);
  for (const [name, route] of Object.entries(READS)) {
    const load = { method: "GET", path: `/api/reins/${route}`, connections: 1, durationMs: 1000 } as const;
    const timeOn = (server: Server) => async (): Promise<number> =>
      1000 / (await requestsPerSecond(server.url, load));
    const ms = await sideBySide(3, { small: timeOn(small), large: timeOn(large) });
    const detail = `${ms.large.toFixed(2)} and ${ms.small.toFixed(2)} ms`;
    yield {
      name: `${name}, 1,000,000 stored over 100,000`,
      value: ms.large / ms.small,
      target: { atMost: 2 },
      detail,
    };
  }
  const before = await residentMebibytes(large);
  // As many rows in all, so that V8's heap has had as long to settle on its size.
  for (let round = 1; round < 10; round++) await peakWhileExporting(small, false);
  const peaks = [
    ["Memory with an export's reader stalled, over before", await peakWhileExporting(large, true), before],
    [
      "Peak memory exporting 1,000,000 over 100,000",
      await peakWhileExporting(large, false),
      await peakWhileExporting(small, false),
    ],
  ] as const;
  for (const [name, peak, base] of peaks) {
    yield {
      name,
      value: peak / base,
      target: { atMost: 1.3 },
      detail: `${peak.toFixed(0)} and ${base.toFixed(0)} MiB`,
    };
  }
}

/** The browser and `reins view` share the machine with a run that already uses every core. */
async function besideOpenDashboard(): Promise<Figure> {
  const name = `A run of ${TASKS} \`true\` tasks with the dashboard open, over without`;
  const executablePath = spawnSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).stdout.trim();
  if (!executablePath) return { name, skipped: "chromium is not installed" };
  await using scope = new Scope();
  const cwd = mkdtempSync(join(tmpdir(), "reins-bench-"));
  scope.defer(() => rmSync(cwd, { recursive: true }));
  writeFileSync(join(cwd, "tasks.jsonl"), "{}\n".repeat(TASKS));
  const reins = (...args: string[]): Promise<Tree> =>
    scope.start(() =>
      spawn(process.execPath, [resolve("dist/cli/main.js"), ...args], {
        cwd,
        stdio: ["ignore", "pipe", "ignore"],
      }),
    );
  const timeRun = async (): Promise<number> =>
    Number(
      (await (await reins("run", "tasks.jsonl", "-j", "4", "--out", "out.jsonl", "--", "true")).done)
        .durationMs,
    );

  await timeRun();
  const url = String(
    await once((await reins("view", "--port", "0")).stdout as NodeJS.ReadableStream, "data"),
  ).trim();
  const browser = await chromium.launch({ executablePath });
  scope.defer(() => browser.close());
  const page = await browser.newPage();
  const timeWith = (address: string) => async (): Promise<number> => {
    await page.goto(address);
    await setTimeout(1500);
    return timeRun();
  };
  // Two runs differ by about as much as the target allows, so it takes many.
  const ms = await sideBySide(21, { closed: timeWith("about:blank"), open: timeWith(url) });
  return {
    name,
    value: ms.open / ms.closed,
    target: { atMost: 1.05 },
    detail: `${ms.open} and ${ms.closed} ms`,
  };
}

export async function* measure(): AsyncIterable<Figure> {
  yield* atScale();
  yield await besideOpenDashboard();
}

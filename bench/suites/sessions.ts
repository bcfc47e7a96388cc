import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { Readable, Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { client, ndJsonStream } from "@agentclientprotocol/sdk";
import { SessionHost } from "../../src/sessions/index.js";
import { type Figure, sideBySide } from "../figure.js";

const AGENT = fileURLToPath(new URL("../../tests/support/acp-agent.mjs", import.meta.url));
/** Starts far sooner than Node does, which matters 2,000 times over. */
const SHELL_AGENT = `
  read r; echo '{"jsonrpc":"2.0","id":0,"result":{"protocolVersion":1}}'
  read r; echo '{"jsonrpc":"2.0","id":1,"result":{"sessionId":"s"}}'
  read r; echo '{"jsonrpc":"2.0","id":2,"result":{"stopReason":"end_turn"}}'
  read r`;
const TURNS = 200;

export async function* measure(): AsyncIterable<Figure> {
  yield await turn(1);
  yield await turn(100);
  yield await shutdown();
  yield* churn();
}

async function turn(updates: number): Promise<Figure> {
  const text = `async ({ say }) => { for (let n = 0; n < ${updates}; n++) say("word "); }`;
  await using host = new SessionHost();
  const session = await host.open({ command: [process.execPath, AGENT] });

  const child = spawn(process.execPath, [AGENT], { stdio: ["pipe", "pipe", "inherit"] });
  let seen = 0;
  const { agent } = client()
    .onNotification("session/update", () => void seen++)
    .connect(ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout)));
  await agent.request("initialize", { protocolVersion: 1 });
  const { sessionId } = await agent.request("session/new", { cwd: process.cwd(), mcpServers: [] });

  const msPerTurn = (take: () => Promise<unknown>) => async (): Promise<number> => {
    const startedAt = performance.now();
    seen = 0;
    for (let count = 0; count < TURNS; count++) await take();
    if (seen !== TURNS * updates) throw new Error("An update was lost.");
    return (performance.now() - startedAt) / TURNS;
  };
  const ms = await sideBySide(5, {
    reins: msPerTurn(async () => {
      for await (const _ of session.prompt(text)) seen++;
    }),
    sdk: msPerTurn(() => agent.request("session/prompt", { sessionId, prompt: [{ type: "text", text }] })),
  });
  child.stdin.end();
  await once(child, "close");
  return {
    name: `A turn of ${updates} ${updates === 1 ? "update" : "updates"}, over the bare SDK`,
    value: ms.reins / ms.sdk,
    target: { atMost: 1.2 },
    detail: `${ms.reins.toFixed(3)} ms and ${ms.sdk.toFixed(3)} ms`,
  };
}

/** Every agent ignores the end of its input and SIGTERM. */
async function shutdown(): Promise<Figure> {
  async function msToShutDown(sessions: number): Promise<number> {
    const host = new SessionHost();
    await Promise.all(
      Array.from({ length: sessions }, () => host.open({ command: [process.execPath, AGENT, "--stubborn"] })),
    );
    const startedAt = performance.now();
    await host.shutdown();
    return performance.now() - startedAt;
  }
  const [one, hundred] = [await msToShutDown(1), await msToShutDown(100)];
  return {
    name: "Shutdown of 100 stubborn sessions, over one",
    value: hundred / one,
    target: { atMost: 2 },
    detail: `${hundred.toFixed(0)} ms and ${one.toFixed(0)} ms`,
  };
}

async function* churn(): AsyncIterable<Figure> {
  if (process.platform !== "linux")
    return yield { name: "Sessions opened and closed", skipped: "it needs /proc" };
  setFlagsFromString("--expose-gc");
  const collect: () => void = runInNewContext("gc");
  await using host = new SessionHost();
  async function useAndClose(): Promise<void> {
    await using session = await host.open({ command: ["sh", "-c", SHELL_AGENT] });
    await session.prompt("hi").result;
  }
  async function levelsAfter(sessions: number): Promise<{ heap: number; descriptors: number }> {
    for (let done = 0; done < sessions; done += 10)
      await Promise.all(Array.from({ length: 10 }, useAndClose));
    await sleep(200);
    collect();
    return {
      heap: process.memoryUsage().heapUsed / 2 ** 20,
      descriptors: readdirSync("/proc/self/fd").length,
    };
  }
  const [early, late] = [await levelsAfter(200), await levelsAfter(1800)];
  for (const [level, unit] of [
    ["heap", " MiB"],
    ["descriptors", ""],
  ] as const) {
    const shown = (levels: typeof early): string => `${Number(levels[level].toFixed(1))}${unit}`;
    yield {
      name: `After 2,000 sessions over after 200, ${level}`,
      value: late[level] / early[level],
      target: { atMost: 1.1 },
      detail: `${shown(late)} and ${shown(early)}`,
    };
  }
}

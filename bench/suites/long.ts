// Long conversations, many at once: what a call costs the gateway, and what reading one does.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import type { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { Connection } from "../../src/client/connection.js";
import { Scope, spawn } from "../../src/index.js";
import type { Figure } from "../figure.js";
import { freePort } from "../gateway/free-port.js";
import { LongSessions, TURN_TOKENS } from "../gateway/long-sessions.js";
import { BASELINE, delayMs, hasPeer, KEY, NO_PEER, type Server, startServer } from "../gateway/servers.js";

const MIB = 1024 * 1024;
const TURN = 30_000 / TURN_TOKENS;
/** A session's first calls have no earlier one to build on, so they are not measured. */
const UNMEASURED_TURNS = 2;
const MEASURED_TURNS = 6;
const FIRST_MEASURED = TURN - MEASURED_TURNS / 2;
const SESSIONS = 400;
const CROWD = 4000;
const EVERY_MS = 20_000;
const THINKING_MS = 5000;

const idsOf = (count: number): string[] => Array.from({ length: count }, (_, n) => `s${n}`);

export async function* measure(): AsyncIterable<Figure> {
  const ours = await costOfCalls("reins", SESSIONS, 0);
  if (BASELINE) {
    const { cpuMs } = await costOfCalls("baseline", SESSIONS, 0);
    yield {
      name: `CPU time for a call of 30,000 tokens with ids, in ${SESSIONS} sessions, over another build`,
      value: ours.cpuMs / cpuMs,
      target: { atMost: 0.4 },
      detail: `${ours.cpuMs.toFixed(2)} and ${cpuMs.toFixed(2)} ms`,
    };
  }
  if (hasPeer()) {
    // It keeps every call in memory, and builds on none.
    const { perSecond } = await costOfCalls("peer", 100, FIRST_MEASURED - UNMEASURED_TURNS);
    yield {
      name: "Those calls a second, over Agent Lightning",
      value: ours.perSecond / perSecond,
      target: { atLeast: 15 },
      detail: `${ours.perSecond.toFixed(0)} and ${perSecond.toFixed(1)}`,
    };
    const floor = await rateOfBareRelay();
    yield {
      name: "The same for a relay that checks and records nothing",
      value: floor / perSecond,
      detail: `${floor.toFixed(0)} a second`,
    };
  } else yield { name: "Calls a second", skipped: NO_PEER };
  yield* crowd();
}

async function costOfCalls(
  side: "reins" | "baseline" | "peer",
  count: number,
  firstTurn: number,
): Promise<Record<"cpuMs" | "perSecond", number>> {
  await using scope = new Scope();
  const [sessions, server, ids] = [
    await LongSessions.start(scope, 2 * TURN),
    await startServer(scope, side),
    idsOf(count),
  ];
  await sessions.open(server, ids);
  for (let turn = firstTurn; turn < FIRST_MEASURED; turn++) await sessions.round(server, ids, turn);
  const [before, startedAt] = [(await server.tree.inspect()).cpuMs, performance.now()];
  for (let turn = FIRST_MEASURED; turn < FIRST_MEASURED + MEASURED_TURNS; turn++)
    await sessions.round(server, ids, turn);
  const calls = count * MEASURED_TURNS;
  const perSecond = (1000 * calls) / (performance.now() - startedAt);
  return { perSecond, cpuMs: ((await server.tree.inspect()).cpuMs - before) / calls };
}

async function rateOfBareRelay(): Promise<number> {
  await using scope = new Scope();
  const [sessions, port, ids] = [
    await LongSessions.start(scope, 2 * TURN),
    await freePort(),
    idsOf(SESSIONS),
  ];
  const relay = await scope.start(() =>
    spawn(process.execPath, ["bench/programs/bare-relay.cjs", sessions.modelUrl, String(port)]),
  );
  await once(relay.stdout as Readable, "data");
  const round = (): Promise<void> => sessions.round({ url: `http://127.0.0.1:${port}` }, ids, TURN);
  for (let turn = 0; turn < MEASURED_TURNS; turn++) await round();
  const startedAt = performance.now();
  for (let turn = 0; turn < MEASURED_TURNS; turn++) await round();
  return (1000 * SESSIONS * MEASURED_TURNS) / (performance.now() - startedAt);
}

async function* crowd(): AsyncIterable<Figure> {
  await using scope = new Scope();
  const [sessions, server, ids] = [
    await LongSessions.start(scope, 2 * TURN),
    await startServer(scope, "reins"),
    idsOf(CROWD),
  ];
  await sessions.open(server, ids);
  for (let turn = TURN - UNMEASURED_TURNS; turn < TURN; turn++) await sessions.round(server, ids, turn);
  const connection = new Connection({ url: server.url, key: KEY });
  scope.defer(() => connection.close());
  await delayMs(connection, 1);
  sessions.thinkingMs = THINKING_MS;
  let failures = 0;
  await Promise.all(ids.map((id, at) => converse(sessions, server, id, at).catch(() => failures++)));
  // The kernel's own figure. Sampling would miss peaks, and would hold up the gateway's allocations.
  const status = readFileSync(`/proc/${server.tree.pid}/status`, "utf8");
  const memoryBytes = 1024 * Number(/VmHWM:\s*(\d+)/.exec(status)?.[1]);
  const detail = `${CROWD} sessions, each calling every ${EVERY_MS / 1000} s`;
  yield {
    name: "The event loop's 99th percentile delay",
    value: await delayMs(connection, 0.99),
    unit: " ms",
    target: { atMost: 50 },
    detail,
  };
  yield {
    name: "Peak memory",
    value: Math.round(memoryBytes / MIB),
    unit: " MiB",
    target: { atMost: 1024 },
    detail,
  };
  for (const id of ids) {
    const { failed, calls } = await connection.json<{ failed: unknown; calls: number }>(
      "GET",
      `/api/reins/rollouts/${id}/activity`,
    );
    if (failed || calls !== UNMEASURED_TURNS + 3) failures++;
  }
  yield {
    name: "Sessions with a call that failed or is not on record",
    value: failures,
    unit: "",
    target: { atMost: 0 },
    detail,
  };
}

async function converse(sessions: LongSessions, server: Server, id: string, at: number): Promise<void> {
  await sleep((at / CROWD) * EVERY_MS);
  for (let turn = 0; turn < 3; turn++)
    await Promise.all([sessions.call(server, id, TURN + turn), turn < 2 && sleep(EVERY_MS)]);
}
